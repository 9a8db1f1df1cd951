"""A small paid test of what the gateway does with a model's real replies."""

import orjson

from adapters.core import ApiError, Json, Usage
from adapters.schema import violation
from gateway.billing.pricing import PriceBook
from gateway.doctor.probes import Trial
from gateway.vertex import Target

CALLS = 5
MOST = Usage(input=1000, output=2048)
"""Of one call. The output leaves room for Claude's smallest thinking budget."""

_CODE = "739184"
_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
_TOOL = {"name": "get_door_code", "description": "The door code of the office in a city.", "parameters": _SCHEMA}


def estimate(prices: PriceBook, targets: list[Target]) -> str:
    costs = {target.model.id: prices.cost(target.model.id, target.location, MOST) for target in targets}
    most = max(CALLS * sum(filter(None, costs.values())), 0.01)
    unknown = ", ".join(model for model, cost in costs.items() if cost is None)
    notice = f"The live test makes {CALLS * len(targets)} calls of up to {MOST.output:,} output tokens each."
    if unknown and not any(costs.values()):
        return f"{notice} The price of {unknown} is unknown."
    rest = f" That leaves out {unknown}, whose price is unknown." if unknown else ""
    return f"{notice} It costs at most ${most:.2f}, unless a call is tried again.{rest}"


async def text(trial: Trial, *, stream: bool = False) -> str:
    await _answer(trial, [_user("Say hello in five words.")], stream=stream)
    usage = trial.context.usage
    if not usage or usage.estimated or not usage.output:
        raise _wrong("The reply did not report its usage.")
    return f"{usage.input} tokens in, {usage.output} out"


async def stream(trial: Trial) -> str:
    return await text(trial, stream=True)


async def tool_loop(trial: Trial) -> str:
    tools = [{"type": "function", "function": _TOOL}]
    messages = [_user("Use get_door_code to find the door code of the office in Paris, then tell me the code.")]
    choice = await trial.chat(messages, tools=tools, reasoning_effort="low", max_tokens=MOST.output)
    if not (made := choice["message"].get("tool_calls")):
        raise _wrong(f"The model called no tool, and ended with {choice['finish_reason']}.")
    # Only what an OpenAI client returns, so that signed thinking has to come from the store.
    calls = [{name: call[name] for name in ("id", "type", "function")} for call in made]
    messages.append({"role": "assistant", "content": choice["message"]["content"], "tool_calls": calls})
    messages += [{"role": "tool", "tool_call_id": call["id"], "content": _CODE} for call in calls]
    answer = await _answer(trial, messages, tools=tools)
    if lost := trial.context.adjustments.get("thinking"):
        raise _wrong(f"Signed thinking did not survive the loop: {lost}.")
    if _CODE not in answer:
        raise _wrong("The answer does not have the tool's result in it.")
    return "called the tool and used its result"


async def structured_output(trial: Trial) -> str:
    wanted = {"type": "json_schema", "json_schema": {"name": "capital", "schema": _SCHEMA, "strict": True}}
    answer = await _answer(trial, [_user("Name the capital of France.")], response_format=wanted)
    try:
        problem = violation(orjson.dumps(_SCHEMA), orjson.loads(answer))
    except orjson.JSONDecodeError:
        raise _wrong("The reply is not JSON.") from None
    if problem:
        raise _wrong(f"The reply breaks the schema {problem}.")
    return "the reply fits the schema"


TESTS = {"text": text, "stream": stream, "thinking tool loop": tool_loop, "structured output": structured_output}


async def _answer(trial: Trial, messages: list[Json], **fields: object) -> str:
    choice = await trial.chat(messages, reasoning_effort="low", max_tokens=MOST.output, **fields)
    if choice["finish_reason"] != "stop" or not choice["message"]["content"]:
        raise _wrong(f"The model gave no whole answer, and ended with {choice['finish_reason']}.")
    return str(choice["message"]["content"])


def _user(words: str) -> Json:
    return {"role": "user", "content": words}


def _wrong(message: str) -> ApiError:
    return ApiError(502, message, "wrong_reply")
