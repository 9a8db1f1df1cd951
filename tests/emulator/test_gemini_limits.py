"""What each Gemini model takes, by Google's pages."""

import pytest
from google import genai
from google.oauth2.credentials import Credentials

BANANA, LITE_IMAGE, SPEECH = "gemini-nano-banana-2.1", "gemini-3.1-flash-lite-image", "gemini-3.8-flash-lite-tts"
IMAGE_MODELS = [BANANA, LITE_IMAGE, "gemini-3.1-flash-image", "gemini-3-pro-image", "gemini-2.5-flash-image"]
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
ASK = {"role": "user", "parts": [{"text": "Hi"}]}
CALL = {"functionCall": {"id": "a", "name": "f"}, "thoughtSignature": "skip_thought_signature_validator"}
FUNCTIONS = [{"functionDeclarations": [{"name": "f"}]}]


def refusal(response):
    assert response.status_code == 400, response.text
    return response.text


def file(kind):
    return {"inlineData": {"mimeType": kind, "data": "AAAA"}}


def loop(*files, said=(CALL,)):
    result = {"functionResponse": {"id": "a", "name": "f", "response": {}, "parts": files}}
    return [ASK, {"role": "model", "parts": said}, {"role": "user", "parts": [result]}]


def test_what_a_function_response_holds(vertex):
    kinds = ("image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain")
    assert vertex.gemini(contents=loop(*map(file, kinds))).is_success
    for kind in ("video/mp4", "audio/mpeg", "image/heic", "text/csv"):
        words = f"the mime_type: {kind} is not supported in `function_response.parts`."
        assert words in refusal(vertex.gemini(contents=loop(file(kind))))
        assert vertex.gemini(contents=[{"parts": [file(kind)]}]).is_success
    assert vertex.gemini("gemini-4-neon", contents=loop(file(DOCX))).is_success


def test_which_models_read_office_files(vertex):
    for kind in (DOCX, "application/vnd.oasis.opendocument.spreadsheet"):
        contents = [{"parts": [file(kind)]}]
        for model in ("gemini-4-neon", "gemini-4-hydrogen", "gemini-4-carbon"):
            assert vertex.gemini(model, contents=contents).is_success
        for model in ("gemini-4-argon", "gemini-3.8-flash"):
            assert f"with value {kind}, which is not supported" in refusal(vertex.gemini(model, contents=contents))
    assert "mimeType" in refusal(vertex.gemini("gemini-4-neon", contents=[{"parts": [file("application/json")]}]))


def test_the_closing_empty_text_may_come_back(vertex):
    assert vertex.gemini(contents=loop(said=[CALL, {"text": ""}])).is_success


def test_the_sdks_own_streamed_tool_loop_is_accepted(vertex):
    def weather(city: str) -> str:
        return "sunny"

    options = {"base_url": vertex.url}
    client = genai.Client(
        vertexai=True, project="p", location="global", credentials=Credentials("t"), http_options=options
    )
    chat = client.chats.create(model="gemini-3.8-flash", config={"tools": [weather]})
    for _ in range(2):
        chunks = chat.send_message_stream("[parallel=2]")
        assert "".join(part.text or "" for chunk in chunks for part in chunk.parts).endswith("sunny; sunny")


def test_which_models_have_flex(vertex):
    headers = {"X-Vertex-AI-LLM-Shared-Request-Type": "flex"}
    for model in ("gemini-3.8-flash", "gemini-3-flash-preview", LITE_IMAGE):
        assert vertex.gemini(model, headers=headers).json()["usageMetadata"]["trafficType"] == "ON_DEMAND_FLEX"
    for model in ("gemini-4-neon", "gemini-4-hydrogen", "gemini-4-carbon", "gemini-4-argon", BANANA, "gemini-2.5-pro"):
        assert f"Flex API is not supported for model: {model}." in refusal(vertex.gemini(model, headers=headers))
    assert "Flex API is not supported" in refusal(vertex.openapi("google/gemini-4-neon", headers=headers))


@pytest.mark.parametrize(
    ("model", "name", "value"), [("gemini-4-neon", "thinking_budget", 0), ("gemini-2.5-flash", "thinking_level", "low")]
)
def test_each_generation_sets_thinking_its_own_way(vertex, model, name, value):
    words, thinking = f"{name} is not supported by this model.", {"thinking_config": {name: value}}
    assert words in refusal(vertex.gemini(model, generationConfig=thinking))
    assert words in refusal(vertex.openapi(f"google/{model}", extra_body={"google": thinking}))
    assert vertex.gemini(generationConfig=thinking).is_success


@pytest.mark.parametrize(
    ("model", "reads", "writes"),
    [
        ("gemini-4-neon", 1_048_576, 1_048_576),
        (BANANA, 131_072, 32_768),
        (LITE_IMAGE, 65_536, 4096),
        ("gemini-3-pro-image", 65_536, 32_768),
        ("gemini-2.5-flash-image", 32_768, 32_768),
        (SPEECH, 8192, 16_384),
    ],
)
def test_token_limits(vertex, model, reads, writes):
    assert vertex.gemini(model, generationConfig={"maxOutputTokens": writes}).is_success
    words = f"maxOutputTokens value of {writes + 1} but the supported range is from 1 (inclusive) to {writes + 1} "
    assert words in refusal(vertex.gemini(model, generationConfig={"maxOutputTokens": writes + 1}))
    assert f"tokens allowed ({reads})" in refusal(vertex.gemini(model, "word" * (reads + 1)))


@pytest.mark.parametrize("model", IMAGE_MODELS)
def test_image_models_only_draw(vertex, model):
    assert ("image/jpeg" if model == LITE_IMAGE else "image/png") in vertex.gemini(model).text
    assert "does not support function calling" in refusal(vertex.gemini(model, tools=FUNCTIONS))
    json_mode = {"responseMimeType": "application/json"}
    assert "does not support controlled generation" in refusal(vertex.gemini(model, generationConfig=json_mode))
    searches = model not in (LITE_IMAGE, "gemini-2.5-flash-image")
    assert vertex.gemini(model, tools=[{"googleSearch": {}}]).status_code == (200 if searches else 400)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (BANANA, "temperature topP topK seed"),
        (SPEECH, "temperature topP topK"),
        ("gemini-3.8-flash-tts", "temperature topP topK"),
    ],
)
def test_models_that_refuse_sampling(vertex, model, names):
    for name in names.split():
        assert f"does not support {name}." in refusal(vertex.gemini(model, generationConfig={name: 1}))
        assert vertex.gemini(LITE_IMAGE, generationConfig={name: 1}).is_success


def test_speech_is_directed_by_its_part_and_not_by_a_system_instruction(vertex):
    contents = [{"parts": [{"text": "Hi", "speechMetadata": {"style": "calm"}}]}]
    audio = {"responseModalities": ["AUDIO"]}
    assert "audio/wav" in vertex.gemini(SPEECH, contents=contents, generationConfig=audio).text
    for model in (SPEECH, "gemini-3.5-transcribe"):
        assert "systemInstruction" in refusal(vertex.gemini(model, systemInstruction={"parts": [{"text": "Calm"}]}))


def test_the_cyber_model_has_no_tools_on_either_api(vertex):
    model, tools = "gemini-3.8-flash-cyber", [{"type": "function", "function": {"name": "f"}}]
    assert "function calling" in refusal(vertex.gemini(model, tools=FUNCTIONS))
    assert "function calling" in refusal(vertex.openapi(f"google/{model}", tools=tools))


def test_gemini_takes_512_functions_at_either_endpoint(vertex):
    def replies(count):
        functions = [{"name": f"f{number}"} for number in range(count)]
        tools = [{"type": "function", "function": function} for function in functions]
        return vertex.gemini(tools=[{"functionDeclarations": functions}]), vertex.openapi(tools=tools)

    assert [reply.status_code for reply in replies(512)] == [200, 200]
    assert all("At most 512 function declarations" in refusal(reply) for reply in replies(513))
