"""A stored response's input, a page at a time."""

from adapters.core import Json, invalid


def page(items: list[Json], after: str, limit: int) -> Json:
    if after:
        ids = [item["id"] for item in items]
        if after not in ids:
            raise invalid("'after' names no input item of this response.", "after")
        # An id can come twice. Starting after the last of them keeps a client from paging in a circle.
        items = items[len(ids) - ids[::-1].index(after) :]
    data = [_in_full(item) for item in items[:limit]]
    first, last = (data[0]["id"], data[-1]["id"]) if data else ("", "")
    return {"object": "list", "data": data, "first_id": first, "last_id": last, "has_more": len(items) > limit}


def _in_full(item: Json) -> Json:
    """With what a request may leave out and a listing may not."""
    if item["type"] == "reasoning":
        return {**item, "summary": item.get("summary") or []}
    item = {**item, "status": item.get("status") or "completed"}
    if item["type"] == "message":
        content = [{"text": item["content"]}] if isinstance(item["content"], str) else item["content"]
        item["content"] = [_part_in_full(part, item["role"]) for part in content]
    return item


def _part_in_full(part: Json, role: str) -> Json:
    if "text" not in part:
        return {"detail": "auto", **part} if part["type"] == "input_image" else part
    return {"annotations": [], **part, "type": "output_text"} if role == "assistant" else {**part, "type": "input_text"}
