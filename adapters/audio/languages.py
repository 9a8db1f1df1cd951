"""From the languages that clients name to the BCP-47 codes that Google lists for transcription."""

from adapters.core import Adjustments

# The first code of a language stands for all of it.
_LISTED = """
af-ZA am-ET ar-EG as-IN az-AZ be-BY bg-BG bn-BD bn-IN bs-BA ca-ES ceb cmn-Hans-CN cs-CZ da-DK de-DE el-GR en-US en-AU
en-GB en-IN es-ES es-419 es-US et-EE fa-IR fi-FI fil-PH fr-FR fr-CA gl-ES gu-IN ha-NG he-IL hi-IN hr-HR hu-HU hy-AM
id-ID is-IS it-IT ja-JP jv-ID ka-GE kea-CV kk-KZ km-KH kn-IN ko-KR ky-KG ln-CD lt-LT lv-LV mk-MK ml-IN mn-MN mr-IN ms-MY
mt-MT my-MM nb-NO ne-NP nl-NL or-IN pa-IN pa-Guru-IN pl-PL pt-BR pt-PT ro-RO ru-RU rup-BG sd-Arab-IN sk-SK sl-SI sr-RS
sv-SE sw-KE te-IN tg-TJ th-TH tr-TR uk-UA uz-UZ vi-VN yue-Hant-HK
"""
_CODES = (
    {code.partition("-")[0]: code for code in reversed(_LISTED.split())}
    | {code.lower(): code for code in _LISTED.split()}
    | {"zh": "cmn-Hans-CN", "zh-cn": "cmn-Hans-CN", "zh-hk": "yue-Hant-HK", "no": "nb-NO", "tl": "fil-PH"}
    | {"iw": "he-IL", "jw": "jv-ID"}
)


def language_codes(named: dict[str, list[str]], adjustments: Adjustments) -> list[str]:
    """`named` has the languages of each parameter. A hint is never a reason to refuse a recording."""
    codes = []
    for param, languages in named.items():
        for language in languages:
            plain = language.strip().lower().replace("_", "-")
            if code := _CODES.get(plain) or _CODES.get(plain.partition("-")[0]):
                codes.append(code)
            if plain not in (*_CODES, "auto", ""):
                instead = f"{code} was sent" if code else "it was left out"
                adjustments[param] = f"Google does not list {language!r}, so {instead}"
    return list(dict.fromkeys(codes))
