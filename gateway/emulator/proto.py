"""Reads JSON as Google's front end does: camelCase or snake_case, typed, and with no unknown field."""

import re
from typing import Any

from gateway.emulator.signing import decode
from gateway.emulator.wire import Json, Refusal

# Each field is `name:type`. `*` marks a list, `%` a map, and a field with no type takes anything.
_MESSAGES = {
    "Generate": "contents:*Content systemInstruction:Content tools:*Tool toolConfig:ToolConfig model:str "
    "generationConfig:Config safetySettings:*Safety cachedContent:str labels:%str modelArmorConfig:dict "
    "serviceTier:str continuationToken:str",
    "Count": "contents:*Content systemInstruction:Content tools:*Tool generationConfig:Config model:str",
    "Content": "role:str parts:*Part",
    "Part": "text:str thought:bool thoughtSignature:str inlineData:Blob fileData:File functionCall:Call "
    "functionResponse:Response executableCode:dict codeExecutionResult:dict videoMetadata:dict "
    "mediaResolution:dict toolCall:dict toolResponse:dict speechMetadata:SpeechMetadata audioTranscription:dict",
    "Blob": "mimeType:str data:bytes displayName:str",
    "File": "mimeType:str fileUri:str displayName:str",
    "Call": "id:str name:str args:dict",
    "Response": "id:str name:str response:dict parts:*ResponsePart",
    "ResponsePart": "inlineData:Blob fileData:File",
    "Tool": "functionDeclarations:*Function googleSearch:dict googleSearchRetrieval:dict retrieval:dict "
    "codeExecution:dict urlContext:dict googleMaps:dict enterpriseWebSearch:dict computerUse:dict "
    "parallelAiSearch:dict exaAiSearch:dict",
    "Function": "name:str description:str parameters:Schema parametersJsonSchema response:Schema responseJsonSchema",
    "Schema": "type:Type format:str title:str description:str nullable:bool default example items:Schema "
    "minItems:int maxItems:int enum:*str properties:%Schema propertyOrdering:*str required:*str "
    "minProperties:int maxProperties:int minimum:float maximum:float minLength:int maxLength:int "
    "pattern:str anyOf:*Schema additionalProperties ref:str defs:%Schema",
    "ToolConfig": "functionCallingConfig:Calling retrievalConfig:dict includeServerSideToolInvocations:bool",
    "Calling": "mode:Mode allowedFunctionNames:*str streamFunctionCallArguments:bool",
    "Safety": "category:str threshold:Threshold method:str",
    "Config": "temperature:float topP:float topK:float candidateCount:int maxOutputTokens:int seed:int "
    "stopSequences:*str responseLogprobs:bool logprobs:int presencePenalty:float frequencyPenalty:float "
    "responseMimeType:str responseSchema:Schema responseJsonSchema responseFormat routingConfig:dict "
    "responseModalities:*Modality mediaResolution:str speechConfig:Speech audioTimestamp:bool "
    "thinkingConfig:Thinking imageConfig:dict modelConfig:dict enableAffectiveDialog:bool "
    "audioTranscriptionConfig:Transcription",
    "SpeechMetadata": "style:str speaker:str",
    "Speech": "voiceConfig:Voice languageCode:str multiSpeakerVoiceConfig:Speakers textNormalization",
    "Speakers": "speakerVoiceConfigs:*Speaker",
    "Speaker": "speaker:str voiceConfig:Voice",
    "Voice": "voice:str prebuiltVoiceConfig:PrebuiltVoice replicatedVoiceConfig:dict",
    "PrebuiltVoice": "voiceName:str",
    "Transcription": "languageCodes:*str customVocabulary:*str wordTimestamp:bool diarization:bool "
    "mode:TranscriptionMode sourceText:str languageAuto:dict languageHints:dict adaptationPhrases:*str",
    "Thinking": "includeThoughts:bool thinkingBudget:int thinkingLevel:Level",
    "Rank": "model:str query:str records:*RankingRecord topN:int ignoreRecordDetailsInResponse:bool userLabels:%str",
    "RankingRecord": "id:str title:str content:str score:float",
    "Predict": "instances:*dict parameters:dict labels:%str",
    "Embed": "content:Content embedContentConfig:EmbedConfig model:str title:str taskType:str "
    "outputDimensionality:int autoTruncate:bool",
    "EmbedConfig": "title:str taskType:str outputDimensionality:int autoTruncate:bool documentOcr:bool "
    "audioTrackExtraction:bool",
}
_ENUMS = {
    "Type": "TYPE_UNSPECIFIED STRING NUMBER INTEGER BOOLEAN ARRAY OBJECT NULL",
    "Mode": "MODE_UNSPECIFIED AUTO ANY NONE VALIDATED",
    "Modality": "MODALITY_UNSPECIFIED TEXT IMAGE AUDIO",
    "TranscriptionMode": "MODE_UNSPECIFIED VERBATIM SMART",
    "Level": "THINKING_LEVEL_UNSPECIFIED MINIMAL LOW MEDIUM HIGH XHIGH",
    "Threshold": "HARM_BLOCK_THRESHOLD_UNSPECIFIED BLOCK_LOW_AND_ABOVE BLOCK_MEDIUM_AND_ABOVE "
    "BLOCK_ONLY_HIGH BLOCK_NONE OFF",
}
_PLAIN = {"": object, "str": str, "bool": bool, "dict": dict}


def _fields(spec: str) -> dict[str, tuple[str, str, str]]:
    fields = {}
    for name, _, kind in (field.partition(":") for field in spec.split()):
        snake = re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)
        fields[name] = fields[snake] = (name, snake, kind)
    return fields


_FIELDS = {name: _fields(spec) for name, spec in _MESSAGES.items()}


def unknown_field(name: str, path: str = "") -> Refusal:
    place = f" at '{path}'" if path else ""
    return Refusal(f'Invalid JSON payload received. Unknown name "{name}"{place}: Cannot find field.')


def parse(value: Any, kind: str, path: str = "") -> Any:
    """Check a value against a type. Returns it in camelCase, without nulls, with enums in capitals."""
    if kind in _PLAIN:
        if isinstance(value, _PLAIN[kind]):
            return value
    elif kind[0] == "*":
        items = value if isinstance(value, list) else [value]
        return [parse(item, kind[1:], f"{path}[{index}]") for index, item in enumerate(items)]
    elif kind[0] == "%" and isinstance(value, dict):
        return {key: parse(item, kind[1:], f"{path}[{key}].value") for key, item in value.items()}
    elif kind in _FIELDS and isinstance(value, dict):
        return _message(value, kind, path)
    elif (scalar := _scalar(value, kind)) is not None:
        return scalar
    problem = "Base64 decoding failed for " if kind == "bytes" else ""
    raise Refusal(f"Invalid value at '{path}' (TYPE_{kind.strip('%').upper()}), {problem}{str(value)[:80]!r}")


def _message(value: Json, kind: str, path: str) -> Json:
    fields, parsed = _FIELDS[kind], {}
    for key, item in value.items():
        if key not in fields:
            raise unknown_field(key, path)
        name, snake, field_kind = fields[key]
        if item is not None:
            parsed[name] = parse(item, field_kind, f"{path}.{snake}" if path else snake)
    return parsed


def _scalar(value: Any, kind: str) -> Any:
    if kind in _ENUMS:
        return value.upper() if isinstance(value, str) and value.upper() in _ENUMS[kind].split() else None
    if kind == "bytes":
        return value if isinstance(value, str) and decode(value) is not None else None
    if kind not in ("int", "float") or isinstance(value, bool):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    if kind == "float":
        return number
    return int(number) if number.is_integer() and -(2**31) <= number < 2**31 else None
