# The catalogue. `like` starts from another entry; profile.py explains every field.
# Entries that begin with a dot are only for others to be like. Figures are from the vendors' pages.

# A name that is not listed takes the profile of the first pattern that it matches.
unlisted:
  gemini-embedding-*: gemini-embedding-2
  text-*embedding-00*: text-embedding-005
  semantic-ranker-512*: .ranker-512
  semantic-ranker-*-00[23]: .ranker-512
  semantic-ranker-*: semantic-ranker-default-005
  gemini-omni-*: gemini-omni-1.2-flash
  gemini-*-tts*: gemini-3.8-flash-tts
  gemini-*-transcribe*: gemini-3.5-transcribe
  gemini-nano-banana*: gemini-nano-banana-2.1
  gemini-2.*-image*: gemini-2.5-flash-image
  gemini-*-image*: .gemini-image
  gemini-[12].[05]-*-00?: gemini-2.0-flash
  gemini-2.0-*: gemini-2.0-flash
  gemini-2.5-pro*: gemini-2.5-pro
  gemini-2.5-flash-lite*: gemini-2.5-flash-lite
  gemini-2.5-*: gemini-2.5-flash
  gemini-*: .gemini-next
  deep-research-*: deep-research-preview-04-2026
  lyria-3*: deep-research-preview-04-2026 # Music, which is served only through Interactions too.
  claude-3*: .claude-3
  claude-*: claude-opus-5-6
  endpoints/*: gemini-2.5-flash
  openai/gpt-oss-*: openai/gpt-oss-120b-maas
  xai/*: xai/grok-4.7
  "*/*": .open

# Served by Vertex, in a protocol that the gateway does not speak.
unsupported: [mistralai/*, mistral-*, codestral-*, openai/gpt-6*, meta/muse-*]

models:
  gemini-2.0-flash:
    family: gemini
    context_window: 1048576
    max_output: 8192
    media: [image/*, audio/*, video/*, text/*, application/pdf]
    sampling:
      temperature: [0, 2]
      top_p: [0, 1]
      top_k: [1, 64]
      presence_penalty: [-2, 1.99]
      frequency_penalty: [-2, 1.99]
      seed: &int32 [-2147483648, 2147483647]
    max_stop: 5
    candidates: 8
    logprobs: true
    strict_tools: true
    call_ids: false
    json_with_tools: false
    web_search: true
    search_with_tools: false
    cached_content: true
    retires: "2026-06-01"
  gemini-2.5-flash:
    like: gemini-2.0-flash
    max_output: 65536
    sampling: {temperature: [0, 2], top_p: [0, 1], top_k: [1, 64], seed: *int32}
    thinking: budget
    thinking_budget: [1, 24576]
    thinking_off: explicit
    retires: "2026-10-20"
  gemini-2.5-flash-lite: {like: gemini-2.5-flash, thinking_budget: [512, 24576], retires: "2026-10-20"}
  gemini-2.5-pro:
    {like: gemini-2.5-flash, thinking_budget: [128, 32768], thinking_off: never, retires: "2026-10-20"}
  gemini-2.5-flash-image:
    like: gemini-2.5-flash
    context_window: 32768
    max_output: 32768
    outputs: [text, image]
    thinking: none
    thinking_budget: null
    candidates: 1
    tools: false
    json_schema: false
    json_object: false
    web_search: false
    cached_content: false
    retires: "2027-03-15"

  gemini-3-flash-preview:
    like: gemini-2.5-flash
    media_in_results: true
    media_detail: true
    logprobs: false
    thinking: level
    efforts: [minimal, low, medium, high]
    thinking_budget: null
    thinking_off: never
    call_ids: true
    checks_signatures: true
    json_with_tools: true
    search_with_tools: true
    flex: true
    locations: [global]
  gemini-3.1-pro-preview: {like: gemini-3-flash-preview, efforts: [low, medium, high]}
  gemini-3.1-flash-lite: {like: gemini-3-flash-preview, locations: &multi-region [global, us, eu]}
  gemini-3.5-flash:
    like: gemini-3-flash-preview
    # The single regions have only Provisioned Throughput.
    locations: [global, us, eu, europe-west2, asia-northeast1, asia-south1, asia-southeast1]
  gemini-3.5-flash-lite: {like: gemini-3.1-flash-lite, sampling: {seed: *int32}, candidates: 1, prefill: false}
  gemini-3.6-flash: {like: gemini-3.5-flash-lite, locations: null, retires: "2026-11-19"}
  gemini-3.7-flash: {like: gemini-3.5-flash-lite, efforts: [low, medium, high], retires: "2027-01-28"}
  gemini-3.8-flash: {like: gemini-3.7-flash}
  gemini-3.8-flash-cyber: {like: gemini-3.8-flash, tools: false, web_search: false, locations: [global, us]}

  .gemini-4:
    like: gemini-3.8-flash
    continues: true
    max_continued_output: 1048576
    call_seconds: 1200
    refuses_budget: true
    cached_content: false
    flex: false
  gemini-4-carbon:
    like: .gemini-4
    media:
      - image/*
      - audio/*
      - video/*
      - text/*
      - application/pdf
      - application/msword
      - application/vnd.ms-excel
      - application/vnd.ms-powerpoint
      - application/vnd.oasis.opendocument.presentation
      - application/vnd.oasis.opendocument.spreadsheet
      - application/vnd.oasis.opendocument.text
      - application/vnd.openxmlformats-officedocument.presentationml.presentation
      - application/vnd.openxmlformats-officedocument.spreadsheetml.sheet
      - application/vnd.openxmlformats-officedocument.wordprocessingml.document
      - application/vnd.openxmlformats-officedocument.wordprocessingml.template
  gemini-4-argon:
    like: .gemini-4
    # The single regions have only Provisioned Throughput.
    locations: [global, us, eu, europe-west2, asia-southeast1]
  gemini-4-neon: {like: gemini-4-carbon, efforts: [low, medium, high, xhigh]}
  gemini-4-hydrogen: {like: gemini-4-neon}
  .gemini-next: {like: gemini-4-carbon, flex: true}

  .gemini-image:
    like: gemini-3-flash-preview
    context_window: 131072
    max_output: 32768
    outputs: [text, image]
    efforts: [minimal, high]
    candidates: 1
    tools: false
    json_schema: false
    json_object: false
    cached_content: false
    flex: false
    image_sizes: {1K: 1120, 2K: 1680, 4K: 3780}
  gemini-nano-banana-2.1: {like: .gemini-image, sampling: {}}
  gemini-3.1-flash-image:
    {like: .gemini-image, flex: true, locations: null, image_sizes: {"512": 747, 1K: 1120, 2K: 1680, 4K: 2520}}
  gemini-3.1-flash-lite-image:
    like: .gemini-image
    context_window: 65536
    max_output: 4096
    web_search: false
    flex: true
    image_sizes: {1K: 1120}
  gemini-3-pro-image:
    like: .gemini-image
    context_window: 65536
    efforts: [high]
    flex: true
    image_sizes: {1K: 1120, 2K: 1120, 4K: 2000}

  .gemini-speech:
    family: gemini
    locations: *multi-region
    system_instruction: false
    tools: false
    json_schema: false
    json_object: false
  gemini-3.8-flash-tts: {like: .gemini-speech, context_window: 8192, max_output: 16384, outputs: [audio]}
  gemini-3.8-flash-lite-tts: {like: gemini-3.8-flash-tts}
  gemini-3.5-transcribe: {like: .gemini-speech, media: [audio/*], transcribes_seconds: 900}

  .claude-3:
    family: claude
    context_window: 200000
    max_output: 8192
    counting_locations: [global, us, eu, asia-southeast1]
    media: [image/jpeg, image/png, image/gif, image/webp, application/pdf, text/*]
    max_image_bytes: 10485760
    media_in_results: true
    sampling: {temperature: [0, 1], top_p: [0, 1], top_k: [0, 1000000]}
    json_schema: false
    json_object: false
    web_search: true
    betas: &betas
      computer-use-2025-01-24: []
      computer-use-2025-11-24: []
      context-1m-2025-08-07: []
      context-management-2025-06-27: [context_management]
      interleaved-thinking-2025-05-14: []
      thinking-binding-controls-2026-08-01: [thinking.block_binding]
      tool-search-tool-2025-10-19: []
      web-search-2025-03-05: []
  claude-sonnet-4:
    like: .claude-3
    version: "20250514"
    locations: [global, us-east5, europe-west1]
    max_output: 64000
    thinking: budget
    thinking_budget: [1024, 63000]
    deprecated: "yes"
    successor: claude-sonnet-5-5
  claude-opus-4:
    like: claude-sonnet-4
    version: "20250514"
    locations: [global, us-east5]
    max_output: 32000
    thinking_budget: [1024, 31000]
    deprecated: "yes"
    successor: claude-opus-5-5
  claude-opus-4-1:
    {like: claude-opus-4, version: "20250805", one_sampler: true, deprecated: "yes", successor: claude-opus-5-5}
  claude-sonnet-4-5:
    like: claude-sonnet-4
    version: "20250929"
    locations: [global, us-east5, europe-west1, asia-southeast1]
    one_sampler: true
    strict_tools: true
    json_schema: true
    deprecated: "yes"
    successor: claude-sonnet-5-5
  claude-haiku-4-5: {like: claude-sonnet-4-5, version: "20251001", locations: [global, us-east5, europe-west1]}
  claude-opus-4-5: {like: claude-sonnet-4-5, version: "20251101", efforts: [low, medium, high]}
  claude-sonnet-4-6:
    like: claude-sonnet-4-5
    context_window: 1000000
    max_output: 128000
    prefill: false
    thinking: adaptive
    efforts: [low, medium, high, max]
    thinking_budget: [1024, 127000]
    betas: &betas-from-4-6 {<<: *betas, compact-2026-01-12: [context_management]}
  claude-opus-4-6: {like: claude-sonnet-4-6}
  claude-opus-4-7:
    like: claude-opus-4-6
    locations: *multi-region
    sampling: {}
    efforts: [low, medium, high, xhigh, max]
    thinking_budget: null
  claude-opus-4-8:
    like: claude-opus-4-7
    system_messages: true
    betas: &betas-from-4-8 {<<: *betas-from-4-6, mid-conversation-tool-changes-2026-07-01: [tool_addition]}
  claude-sonnet-5: {like: claude-opus-4-7, thinking_off: explicit}
  claude-opus-5: {like: claude-opus-4-8, thinking_off: explicit}
  claude-haiku-5-5: {like: claude-opus-5}
  claude-sonnet-5-5: {like: claude-opus-5, thinking_off: never, forced_tools: false}
  claude-opus-5-5: {like: claude-sonnet-5-5}
  claude-sonnet-5-6: {like: claude-sonnet-5-5}
  claude-opus-5-6: {like: claude-sonnet-5-5}
  claude-fable-5: {like: claude-sonnet-5-5} # Sources disagree on forced tools; emulating them always works.
  claude-fable-5-1: {like: claude-sonnet-5-5}
  claude-fable-5-2:
    like: claude-sonnet-5-5
    betas: {<<: *betas-from-4-8, fast-mode-2026-02-01: [speed]} # Vertex also takes `speed` without the beta.

  .open:
    family: open
    media: [image/*, audio/*, video/*, application/pdf]
    sampling:
      temperature: [0, 2]
      top_p: [0, 1]
      top_k: [-1, 1000000]
      presence_penalty: [-2, 2]
      frequency_penalty: [-2, 2]
      seed: *int32
    logprobs: true
    thinking: level
    efforts: [low, medium, high]
    thinking_off: never
    json_with_tools: false # Constrained decoding leaves a model no way to call a tool.
  openai/gpt-oss-120b-maas: {like: .open, context_window: 131072, media: [], forced_tools: false}
  zai-org/glm-5.2-maas: {like: .open, media: [], thinking: switch, efforts: []}
  google/gemma-4-26b-a4b-it-maas: {like: .open, media: [image/*], thinking: switch, efforts: [], locations: [global]}
  deepseek-ai/deepseek-v4.1-flash-maas: {like: .open, locations: [global]}
  deepseek-ai/deepseek-v4.1-flash-1017-maas: {like: deepseek-ai/deepseek-v4.1-flash-maas}
  meta/llama-4-scout-17b-16e-instruct-maas:
    {like: .open, max_output: 8192, media: [image/*], thinking: none, efforts: [], locations: [us-east5]}
  meta/llama-4-maverick-17b-128e-instruct-maas: {like: meta/llama-4-scout-17b-16e-instruct-maas}
  xai/grok-4.7:
    {like: .open, media: [image/*], thinking: none, efforts: [], json_with_tools: true, locations: [global, us]}
  xai/grok-4.6: {like: xai/grok-4.7}
  xai/grok-4.3: {like: xai/grok-4.7, locations: [global]}
  xai/grok-4.20-reasoning: {like: xai/grok-4.3}
  xai/grok-4.20-non-reasoning: {like: xai/grok-4.3}

  gemini-embedding-2:
    family: gemini
    kind: embedding
    context_window: 8192
    locations: *multi-region
    embedding_verb: embedContent
    task_in_text: true
    dimensions: 3072
  gemini-embedding-001: {family: gemini, kind: embedding, context_window: 2048, dimensions: 3072}
  text-embedding-005: {like: gemini-embedding-001, dimensions: 768, embedding_batch: 250, retires: "2027-04-01"}
  text-embedding-004: {like: text-embedding-005, retires: "2027-04-01"}
  text-multilingual-embedding-002: {like: text-embedding-005, retires: "2027-04-01"}

  semantic-ranker-default-005: {family: gemini, kind: rerank, context_window: 1024, locations: [global]}
  semantic-ranker-fast-005: {like: semantic-ranker-default-005}
  semantic-ranker-default-004: {like: semantic-ranker-default-005}
  semantic-ranker-fast-004: {like: semantic-ranker-default-005}
  semantic-ranker-default@latest: {like: semantic-ranker-default-005}
  semantic-ranker-fast@latest: {like: semantic-ranker-default-005}
  .ranker-512: {like: semantic-ranker-default-005, context_window: 512}

  gemini-omni-1.2-flash: {family: gemini, kind: video, outputs: [video], locations: [global]}
  gemini-omni-1.1-flash-preview: {like: gemini-omni-1.2-flash}
  gemini-omni-flash-preview:
    {like: gemini-omni-1.2-flash, deprecated: "2026-11-06", successor: gemini-omni-1.2-flash}
  gemini-omni-1.1-flash:
    {like: gemini-omni-1.2-flash, use_instead: [gemini-omni-1.2-flash, gemini-omni-1.1-flash-preview]}
  deep-research-preview-04-2026: {family: gemini, kind: agent, locations: *multi-region}
