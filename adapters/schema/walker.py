"""Rewrites a schema under one dialect's rules."""

from dataclasses import dataclass
from typing import Any

from adapters.core import Json, dumps, write_text
from adapters.schema import cycles
from adapters.schema import keywords as kw
from adapters.schema.dialects import Rules
from adapters.schema.document import MAX_DEPTH, MAX_SHOWN_NAME, Document, SchemaError, SchemaTooLarge
from adapters.schema.merging import combined, intersection, object_union

MAX_STEPS = 40_000
"""A subschema takes about two. Merging and describing can visit one many times, and each time counts."""
BYTES_PER_STEP = 200

_UNIONS = ("anyOf", "oneOf")


@dataclass(frozen=True)
class _Place:
    pointer: str
    depth: int = 0
    inlined: frozenset[str] = frozenset()
    """The definitions that are being written out around this place."""

    def inside(self, *steps: str | int) -> "_Place":
        pointer = "/".join([self.pointer, *[str(step)[:MAX_SHOWN_NAME] for step in steps]])
        return _Place(pointer, self.depth + 1, self.inlined)


class Walker:
    def __init__(self, document: Document, rules: Rules, allowance: int) -> None:
        """`allowance` is how many bytes of the schema may be copied."""
        self.exact = True
        self.copied = 0
        self._steps = 0
        self._document = document
        self._rules = rules
        self._allowance = allowance
        self._sizes = {name: len(dumps(node)) for name, node in document.definitions.items()}
        self._used_once: set[str] = set()
        self._referred: list[str] = []
        self._mentioned: list[str] = []

    def run(self, *, object_root: bool) -> Json:
        if self._rules.recursion == "never":
            self._refuse_recursion()
        root, place = self._document.root, _Place("#")
        if object_root:
            root, place = self._object_root(root, place)
        elif "$ref" in root:
            root, place = self._flattened(root, place)
        fitted = self._fit(root, place)
        definitions: dict[str, Json] = {}
        for name in self._referred:  # Grows as it is read.
            if name not in definitions:
                place = _Place(self._document.origins[name])
                definitions[name] = self._fit(self._document.definitions[name], place)
        if self._rules.recursion == "optional":
            self._loosen_cycles(definitions)
        self._explain_mentions(fitted, definitions)
        return {**fitted, "$defs": definitions} if definitions else fitted

    def _fit(self, node: Json, place: _Place) -> Json:
        if self._rules.reads_everything:
            return self._written(dict(node), place)
        if place.depth > MAX_DEPTH:
            return self._written(self._described({}, node), place)
        if "$ref" in self._rules.keywords and "$ref" in node and len(kw.CONSTRAINTS & node.keys()) == 1:
            # A reference may have no siblings, but a union of one may.
            notes = {keyword: value for keyword, value in node.items() if keyword != "$ref"}
            return self._written({**notes, "anyOf": [{"$ref": node["$ref"]}]} if notes else dict(node), place)
        node, place = self._flattened(node, place)
        if not node.keys().isdisjoint(_UNIONS):
            node = self._distributed(node)
        if "anyOf" not in node:
            node = self._typed(node)
        if "anyOf" in node:
            return self._union(node, place)
        self._fit_object(node, place)
        self._fit_array(node)
        return self._written(node, place)

    def _written(self, node: Json, place: _Place) -> Json:
        """The node with its subschemas fitted, and with what the dialect cannot read described."""
        self._count_steps(1)
        if self._rules.closed_objects and node.keys().isdisjoint(("type", "anyOf", "$ref")):
            raise SchemaError(f"The schema at {place.pointer} has no type, which strict mode needs.")
        unread = {key: value for key, value in node.items() if not self._rules.reads(key, value)}
        self._described(node, unread)
        return {key: self._value(key, value, place) for key, value in node.items() if key not in unread}

    def _value(self, keyword: str, value: Any, place: _Place) -> Any:
        if keyword == "additionalProperties" and value in ({}, kw.NEVER):
            return not value
        if keyword in kw.ONE_SCHEMA:
            return self._fit(value, place.inside(keyword))
        if keyword in kw.SCHEMA_LIST:
            return [self._fit(each, place.inside(keyword, index)) for index, each in enumerate(value)]
        if keyword in kw.SCHEMA_MAP:
            return {name: self._fit(each, place.inside(keyword, name)) for name, each in value.items()}
        if keyword == "$ref":
            self._referred.append(value.removeprefix(kw.DEFS))
        return value

    def _described(self, node: Json, *fragments: Json) -> Json:
        """Adds to the node's description what the provider will not enforce."""
        lines = [node["description"]] if node.get("description") else []
        for fragment in filter(None, fragments):
            binding = not kw.CONSTRAINTS.isdisjoint(fragment)
            self.exact &= not binding
            self._mentioned += kw.references(fragment)
            lines.append(f"Must also match: {write_text(fragment)}" if binding else write_text(fragment))
            self._count_steps(len(lines[-1]) // BYTES_PER_STEP)
        if lines:
            node["description"] = "\n".join(lines)
        return node

    def _explain_mentions(self, root: Json, present: Json) -> None:
        """A description may refer to a definition that the fitted schema has no other use for."""
        missing = {}
        for name in self._mentioned:  # Grows as it is read.
            if name not in present and name not in missing:
                missing[name] = self._document.definitions[name]
                self._mentioned += kw.references(missing[name])
        self._described(root, {"$defs": missing} if missing else {})

    def _afford(self, size: int) -> bool:
        if self.copied + size > self._allowance:
            return False
        self.copied += size
        return True

    def _count_steps(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise SchemaTooLarge("The schema at # is too large once its references and unions are written out.")

    def _may_inline(self, name: str, place: _Place) -> bool:
        if name in place.inlined:
            return False
        first_use = name not in self._used_once
        self._used_once.add(name)
        return first_use or self._afford(self._sizes[name])

    def _flattened(self, node: Json, place: _Place) -> tuple[Json, _Place]:
        """A copy of the node with its `$ref` and `allOf` merged into it."""
        parts, cut_off, inlined = [], [], set()
        pending = [node]
        while pending:
            part = pending.pop()
            parts.append({key: value for key, value in part.items() if key not in ("$ref", "allOf")})
            pending += reversed(part.get("allOf", ()))
            if "$ref" not in part or (name := kw.target(part)) in inlined:
                continue
            definition = self._document.definitions[name]
            if self._may_inline(name, place):
                inlined.add(name)
                pending.append(definition)
            else:
                cut_off.append({"$ref": part["$ref"]})
                parts.append({"type": definition["type"]} if "type" in definition else {})
        self._count_steps(len(parts))
        merged, left_over = self._intersection([part for part in parts if part] or [{}])
        if inlined:
            self._count_steps(len(place.inlined) // BYTES_PER_STEP)
            place = _Place(place.pointer, place.depth, place.inlined | inlined)
        return self._described(merged, *cut_off, *left_over), place

    def _intersection(self, parts: list[Json]) -> tuple[Json, list[Json]]:
        if len(parts) > 1:
            self._count_steps(len(dumps(parts)) // BYTES_PER_STEP)
        return intersection(parts)

    def _object_root(self, node: Json, place: _Place) -> tuple[Json, _Place]:
        root = self._as_object(node, place)
        if root is None:
            raise SchemaError("The schema at # must describe an object, as a tool's arguments are one.")
        for group in (("enum",), ("not",), ("if", "then", "else")):
            self._described(root, {key: root.pop(key) for key in group if key in root})
        root["type"] = "object"
        root.setdefault("properties", {})
        return root, place

    def _as_object(self, node: Json, place: _Place) -> Json | None:
        """The objects that the node accepts, as a schema with no union. None if it accepts no object."""
        if place.depth > MAX_DEPTH:
            return {}
        node, place = self._flattened(node, place)
        if kw.is_never(node) or "object" not in (kw.types_of(node) or _implied_types(node) or ["object"]):
            return None
        unions = {keyword: node.pop(keyword) for keyword in _UNIONS if keyword in node}
        parts = [node]
        for keyword, branches in unions.items():
            objects = [self._as_object(branch, place.inside(keyword)) for branch in branches]
            if not (possible := [each for each in objects if each is not None]):
                return None
            parts.append(object_union(possible))
        merged, left_over = self._intersection(parts)
        return self._described(merged, unions, *left_over)

    def _distributed(self, node: Json) -> Json:
        """The node as one `anyOf` with no constraint beside it."""
        if "anyOf" not in node:
            self.exact &= len(node["oneOf"]) == 1
            node = {"anyOf" if keyword == "oneOf" else keyword: value for keyword, value in node.items()}
        if "oneOf" in node:
            self._described(node, {"oneOf": node.pop("oneOf")})
        shared = {key: value for key, value in node.items() if key in kw.CONSTRAINTS and key != "anyOf"}
        if not shared:
            return node
        if not self._afford(len(dumps(shared)) * len(node["anyOf"])):
            return self._described(node, {"anyOf": node.pop("anyOf")})
        node["anyOf"] = [{"allOf": [shared, branch]} for branch in node["anyOf"]]
        return {keyword: value for keyword, value in node.items() if keyword not in shared}

    def _typed(self, node: Json) -> Json:
        """The node with its type stated; as a union, if the dialect needs a branch for each type."""
        types = kw.types_of(node) or _enum_types(node)
        if not types and self._rules.single_types:
            types = _implied_types(node)
        if not types:
            return node
        mixed_enum = "enum" in node and not self._rules.reads("enum", node["enum"])
        if len(types) > 1 and (self._rules.single_types or mixed_enum):
            notes = {key: value for key, value in node.items() if key not in kw.TYPED | {"type", "enum"}}
            unread = {key: notes.pop(key) for key in list(notes) if key in kw.CONSTRAINTS}
            branches = [branch for name in types if (branch := _narrowed(node, name))]
            return self._described({**notes, "anyOf": branches}, unread) if branches else dict(kw.NEVER)
        if len(types) > 1:
            return node | {"type": types}
        narrowed = _narrowed(node, types[0])
        dropped = (kw.TYPED | {"enum"}) - narrowed.keys()
        kept = {key: value for key, value in node.items() if key not in dropped}
        return kept | narrowed if narrowed else dict(kw.NEVER)

    def _union(self, node: Json, place: _Place) -> Json:
        union = self._written(node, place)
        if "nullable" not in self._rules.keywords:
            return union
        # OpenAPI has no null type.
        branches = [branch for branch in union["anyOf"] if branch.get("type") != "null"]
        if not branches or len(branches) == len(union["anyOf"]):
            return union
        if len(branches) > 1:
            return union | {"anyOf": branches, "nullable": True}
        del union["anyOf"]
        descriptions = [each["description"] for each in (union, branches[0]) if each.get("description")]
        joined = {"description": "\n".join(descriptions)} if descriptions else {}
        return {**branches[0], **union, **joined, "nullable": True}

    def _fit_object(self, node: Json, place: _Place) -> None:
        if "patternProperties" in node:  # Without them, the names that they match would count as additional.
            moved: Json = {key: node.pop(key) for key in ("patternProperties", "additionalProperties") if key in node}
            self._described(node, moved)["additionalProperties"] = {}
        extra = node.get("additionalProperties")
        properties = node.get("properties", {})
        forbidden = {name: schema for name, schema in properties.items() if kw.is_never(schema)}
        undeclared = [name for name in node.get("required", ()) if name not in properties or name in forbidden]
        if forbidden and extra != kw.NEVER:
            self._described(node, {"properties": forbidden})
        if forbidden or undeclared:
            if extra and not self._afford(len(dumps(extra)) * len(undeclared)):
                self.exact, extra = False, {}
            allowed = {name: schema for name, schema in properties.items() if name not in forbidden}
            node["properties"] = allowed | {name: extra or {} for name in undeclared}
        if self._rules.closed_objects and node.get("type") == "object":
            if node.get("additionalProperties", kw.NEVER if node.get("properties") else {}) != kw.NEVER:
                raise SchemaError(
                    f"The object at {place.pointer} takes properties that it does not list,"
                    " which strict mode cannot express."
                )
            node.setdefault("properties", {})
            node["additionalProperties"] = kw.NEVER

    def _fit_array(self, node: Json) -> None:
        prefix = node.get("prefixItems", [])
        if kw.is_never(node.get("items", {})):
            del node["items"]
            node["maxItems"] = min(len(prefix), node.get("maxItems", len(prefix)))
        if prefix and "prefixItems" not in self._rules.keywords:
            rest = [] if node.get("maxItems", len(prefix) + 1) <= len(prefix) else [node.get("items", {})]
            self._described(node, {key: node.pop(key) for key in ("prefixItems", "items") if key in node})
            # The items are now written twice, and nested tuples would double again.
            affordable = {} not in rest and self._afford(len(dumps(prefix + rest)))
            node["items"] = combined("anyOf", prefix + rest) if affordable else {}
        if "array" in kw.types_of(node) and (self._rules.needs_items or self._rules.closed_objects):
            node.setdefault("items", {})

    def _refuse_recursion(self) -> None:
        graph = {name: kw.references(node) for name, node in self._document.definitions.items()}
        if names := cycles.recursive(graph):
            where = self._document.origins[min(names)]
            raise SchemaError(f"The schema at {where} is recursive, which strict mode cannot express.")

    def _loosen_cycles(self, definitions: dict[str, Json]) -> None:
        if not (required := cycles.required_cycles(definitions)):
            return
        loosened: dict[int, tuple[Json, dict[str, None]]] = {}
        for _, owner, name in required:
            if owner is not None:
                loosened.setdefault(id(owner), (owner, {}))[1][name] = None
        for owner, names in loosened.values():
            owner["required"] = [name for name in owner["required"] if name not in names]
            self._described(owner, {"required": list(names)})
        for reference, _, _ in cycles.required_cycles(definitions):  # These pass through no property at all.
            self._described(reference, {"$ref": reference.pop("$ref")})


def _enum_types(node: Json) -> list[str]:
    types = list(dict.fromkeys(map(kw.type_of_value, node.get("enum", ()))))
    return [name for name in types if name != "integer" or "number" not in types]


def _implied_types(node: Json) -> list[str]:
    """What the author of a schema with no `type` had in mind."""
    return _enum_types(node) or [
        name for name, keyword in (("object", "properties"), ("array", "items")) if keyword in node
    ]


def _narrowed(node: Json, name: str) -> Json:
    """What the node asks of values of one type. Empty if it accepts none."""
    branch = {"type": name} | {key: value for key, value in node.items() if key in kw.BY_TYPE[name]}
    if "enum" in node:
        values = [value for value in node["enum"] if _is_of_type(value, name)]
        if not values:
            return {}
        if name != "null":
            branch["enum"] = values
    return branch


def _is_of_type(value: Any, name: str) -> bool:
    actual = kw.type_of_value(value)
    if {actual, name} == {"integer", "number"}:
        return name == "number" or value.is_integer()
    return actual == name
