"""The languages in which Meta approves templates."""

from django.utils.translation import to_locale

_LANGUAGES = """
    af ar ar_AE ar_EG ar_LB ar_MA ar_QA ar_SA az be_BY bg bn bn_IN ca cs da de de_AT de_CH el en
    en_AE en_AU en_CA en_GB en_GH en_IE en_IN en_JM en_MY en_NZ en_QA en_SG en_UG en_US en_ZA es
    es_AR es_CL es_CO es_CR es_DO es_EC es_ES es_HN es_MX es_PA es_PE es_UY es_VE et fa fi fil fr
    fr_BE fr_CA fr_CH fr_CI fr_MA ga gu ha he hi hr hu id it ja ka kk kn ko ky_KG lo lt lv mk ml mr
    ms nb nl nl_BE pa pl prs_AF ps_AF pt_BR pt_PT ro ru rw_RW si_LK sk sl sq sr sv sw ta te th tr
    uk ur uz vi zh_CN zh_HK zh_TW zu
"""
_SPELLINGS = {code: code for code in _LANGUAGES.split()} | {
    "be": "be_BY",
    "ky": "ky_KG",
    "nn": "nb",
    "no": "nb",
    "ps": "ps_AF",
    "pt": "pt_PT",
    "rw": "rw_RW",
    "si": "si_LK",
    "tl": "fil",
    "zh": "zh_CN",
    "zh_Hant": "zh_TW",
    "zh_MO": "zh_HK",
}


def template_language_for(language_code: str) -> str:
    """Return Meta's nearest code to one of Django's, or American English if it has none."""
    locale = to_locale(language_code)
    nearest = (locale, locale.partition("-")[0], locale.partition("_")[0])
    return next((_SPELLINGS[each] for each in nearest if each in _SPELLINGS), "en_US")
