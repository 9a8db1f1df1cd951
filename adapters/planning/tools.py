"""Tools, the choice among them, and JSON output: native where the model has it, emulated where not."""

from collections import Counter
from dataclasses import dataclass
from typing import cast

from adapters.catalog import Model
from adapters.core import ApiError, Conversation, Json, at_most, dumps, invalid, unsupported
from adapters.core.conversation import JsonOutput, Tool
from adapters.core.limits import MAX_SCHEMA_OBJECTS, MAX_TOOL_BYTES, MAX_TOOLS
from adapters.planning.guarantees import Guarantees
from adapters.planning.history import upstream_name
from adapters.schema import Dialect, Fitted, Fitter, SchemaError, SchemaTooLarge

ANSWER_TOOL = "final_answer"
# What Claude will compile for one request: schemas, optional parameters, parameters with unions.
_CLAUDE_STRICT_ROOM = (20, 24, 16)
_MAX_FLAWS_SHOWN = 5


@dataclass(slots=True)
class Declaration:
    name: str
    description: str | None
    parameters: Fitted
    strict: bool = False
    """Whether to ask the provider to enforce the schema."""
    cache: Json | None = None


class Tooling:
    """What to send. Whatever of it the provider will not enforce is in `instructions` and `guarantees`."""

    def __init__(
        self, conversation: Conversation, model: Model, fitter: Fitter, *, may_force: bool, may_constrain: bool
    ) -> None:
        self.declarations: list[Declaration] = []
        self.choice = conversation.tool_choice
        self.named: str | None = None
        self.json_mode = False
        self.json_schema: Fitted | None = None
        self.instructions: list[str] = []
        self.order: str | None = None
        """Asks for a tool call in this turn alone. It follows the history, whose prefix is cached and signed."""
        self.guarantees = Guarantees()
        self.client_names: dict[str, str] = {}
        self.renamed: dict[str, dict[str, str]] = {}
        """The parameters that have other names upstream, by their tool's name there."""
        self.flaws: list[str] = []
        """What was wrong with the client's tools, and has been worked around."""
        self._conversation = conversation
        self._model = model
        self._fitter = fitter
        self._may_force = may_force and model.profile.forced_tools
        self._may_constrain = may_constrain
        self._is_claude = model.profile.family == "claude"
        self._dialect = cast(Dialect, model.upstream if model.profile.family != "open" else "open")
        self._room = _CLAUDE_STRICT_ROOM

        if not (conversation.tools or conversation.json or conversation.allowed_tools or self.choice == "required"):
            return
        _check_size(conversation.tools)
        tools = self._offered()
        if conversation.json:
            tools = self._plan_json(conversation.json, tools)
        self.declarations += [self._declare(tool) for tool in tools]
        self._plan_choice(tools)
        for name, schema in self.guarantees.strict.items():
            self._require_checkable(schema, name)
        if (wanted := self.guarantees.json) and wanted.schema:
            self._require_checkable(dumps(wanted.schema), None)

    def describe_flaws(self) -> str:
        return "; ".join(self.flaws[:_MAX_FLAWS_SHOWN])

    def _offered(self) -> list[Tool]:
        tools, allowed = self._conversation.tools, self._conversation.allowed_tools
        if tools and not self._model.profile.tools:
            raise unsupported(f"{self._model.id} does not call tools.", "tools")
        self.client_names = {upstream_name(tool.name): tool.name for tool in tools}
        if len(self.client_names) < len(tools):
            ((repeated, _),) = Counter(tool.name for tool in tools).most_common(1)
            self.flaws.append(f"{repeated!r} is offered more than once, so only the last was sent")
            tools = list({upstream_name(tool.name): tool for tool in tools}.values())
        if allowed is not None:
            if unknown := set(allowed) - set(self.client_names.values()):
                raise invalid(f"The tool choice names {min(unknown)[:200]!r}, which is not a tool.", "tool_choice")
            if self.choice == "required" and len(allowed) == 1:
                self.named = upstream_name(allowed[0])
            else:
                names = set(allowed)
                tools = [tool for tool in tools if tool.name in names]
        if self.choice == "required" and not tools:
            raise invalid("A tool call is required, but no tool is offered.", "tool_choice")
        return tools

    def _plan_json(self, wanted: JsonOutput, tools: list[Tool]) -> list[Tool]:
        """Gives the tools that are still to be offered."""
        profile, conversation = self._model.profile, self._conversation
        if tools and not profile.json_with_tools:
            if self.choice == "required":  # The reply will be a call, to which no format applies.
                return tools
            if self.choice == "none":
                tools = []
        crowded = not profile.json_with_tools and (tools or conversation.web_search is not None)
        native = not crowded and self._may_constrain and (profile.json_schema if wanted.schema else profile.json_object)
        schema = dumps(wanted.schema) if wanted.schema else b""
        fitted = self._fit(schema, None) if schema else None
        if native and schema and self._is_claude:
            fitted = self._fit_strictly(schema, object_root=False)
            native = fitted is not None
        if native:
            self.json_mode, self.json_schema = True, fitted
            if wanted.description:
                self.instructions.append(f"The reply's purpose: {wanted.description}")
            if fitted and not fitted.exact and wanted.strict:
                self.guarantees.json = wanted
            return tools
        self.guarantees.json = wanted
        is_object = wanted.schema is not None and wanted.schema.get("type") == "object"
        if crowded and tools and is_object and self._may_force and ANSWER_TOOL not in self.client_names:
            self.guarantees.answer_tool, self.choice = ANSWER_TOOL, "required"
            purpose = f"Call this alone, once no other tool is needed, to give your answer. {wanted.description or ''}"
            return [*tools, Tool(ANSWER_TOOL, purpose.strip(), schema)]
        words = "Reply with one JSON object and nothing else: no prose and no code fence."
        words = f"You may call tools first. {words}" if tools else words
        shown = f"\nJSON Schema: {schema.decode()}" if schema else ""
        self.instructions.append(f"{words} {wanted.description or ''}".strip() + shown)
        return tools

    def _declare(self, tool: Tool) -> Declaration:
        schema = tool.parameters
        strict = tool.strict and self._may_constrain and self._model.profile.strict_tools
        fitted = self._fit_strictly(schema, object_root=True) if strict and self._is_claude else None
        if fitted is None:
            strict = strict and self._model.upstream == "gemini"
            fitted = self._fit_tool(tool)
        if tool.strict and not (strict and fitted.exact):
            self.guarantees.strict[tool.name] = schema
        name = upstream_name(tool.name)
        if fitted.renamed:
            self.renamed[name] = fitted.renamed
        return Declaration(name, tool.description, fitted, strict, tool.cache)

    def _fit_tool(self, tool: Tool) -> Fitted:
        """A flawed schema is shown to the model as text. A strict one promises too much for that."""
        try:
            return self._fitter.fit(tool.parameters, self._dialect, object_root=True)
        except SchemaError as error:
            if tool.strict or isinstance(error, SchemaTooLarge):
                raise _unworkable(error, tool.name) from None
            self.flaws.append(f"{tool.name!r} has a schema that cannot work, which was sent as text. {error}")
        described = {"additionalProperties": True, "description": f"Follow this schema: {tool.parameters.decode()}"}
        return self._fit(dumps(described), tool.name)

    def _plan_choice(self, tools: list[Tool]) -> None:
        if self.choice == "required" and not self._may_force:
            self.guarantees.must_call = self._conversation.allowed_tools or [tool.name for tool in tools]
            which = f"the tool `{self.named}`" if self.named else "one of the tools"
            self.order = f"You must call {which} in this reply. Do not answer in text."
            self.choice, self.named = "auto", None
        self.guarantees.single_call = bool(tools) and not self._conversation.parallel_calls

    def _fit(self, schema: bytes, tool: str | None) -> Fitted:
        """The named tool's schema, or else the response format's."""
        try:
            return self._fitter.fit(schema, self._dialect, object_root=tool is not None)
        except SchemaError as error:
            raise _unworkable(error, tool) from None

    def _require_checkable(self, schema: bytes, tool: str | None) -> None:
        try:
            self._fitter.require_checkable(schema)
        except SchemaError as error:
            raise _unworkable(error, tool) from None

    def _fit_strictly(self, schema: bytes, *, object_root: bool) -> Fitted | None:
        """None if Claude's grammar cannot hold this schema, or has no room left for it."""
        try:
            fitted = self._fitter.fit(schema, "claude-strict", object_root=object_root)
        except SchemaError:
            return None
        schemas, optional, unions = self._room
        room = (schemas - 1, optional - fitted.optional_parameters, unions - fitted.union_parameters)
        if min(room) < 0:
            return None
        self._room = room
        return fitted


def _unworkable(error: SchemaError, tool: str | None) -> ApiError:
    whose = "The response format" if tool is None else f"The tool {tool[:200]!r}"
    param = "response_format" if tool is None else "tools"
    return invalid(f"{whose} has a schema that cannot work. {error}", param, "invalid_schema")


def _check_size(tools: list[Tool]) -> None:
    at_most(MAX_TOOLS, len(tools), "tools", "tools")
    size = sum([len(tool.parameters) + len(tool.description or "") for tool in tools])
    at_most(MAX_TOOL_BYTES, size, "bytes of tool descriptions and schemas", "tools")
    if size > MAX_SCHEMA_OBJECTS:
        objects = sum([tool.parameters.count(b"{") for tool in tools])
        at_most(MAX_SCHEMA_OBJECTS, objects, "objects in its tools' schemas", "tools")
