import pytest
from django.core.exceptions import ImproperlyConfigured

from thena_django import DefinitionError
from thena_django.providers import OpenAIProvider
from thena_django.providers.lookup import replace_providers, resolve_provider

from .helpers import KEY, provider_for


@pytest.fixture
def configure(settings):
    def configure(**providers):
        settings.THENA = {"PROVIDERS": providers}

    return configure


@pytest.fixture
def entry(server):
    return lambda model, **keys: {"OPTIONS": {"model": model, "base_url": server.base_url}, **keys}


def test_an_alias_is_built_once_until_settings_change(configure, entry):
    configure(default=entry("a"))
    first = resolve_provider("default")
    assert isinstance(first, OpenAIProvider)
    assert resolve_provider("default") is first

    configure(default=entry("b"))
    assert resolve_provider("default").model == "b"


def test_fallbacks_form_a_chain_that_may_be_a_ring(configure, entry):
    configure(a=entry("a", FALLBACK="b"), b=entry("b", FALLBACK="c"), c=entry("c", FALLBACK="a"))
    assert resolve_provider("b").models == ("b", "c", "a")


def test_an_unknown_alias_names_the_nearest(configure, entry):
    configure(default=entry("a", FALLBACK="spair"), spare=entry("b"))
    with pytest.raises(DefinitionError, match=r"no alias 'defualt'\. Did you mean 'default'"):
        resolve_provider("defualt")
    with pytest.raises(DefinitionError, match=r"no alias 'spair'\. Did you mean 'spare'"):
        resolve_provider("default")


def test_having_no_providers_says_what_to_do(configure):
    configure()
    with pytest.raises(DefinitionError, match="Add it to your settings"):
        resolve_provider("default")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"OPTIONS": {"model": "a", "apikey": KEY}}, "no option 'apikey'. Did you mean 'api_key'"),
        ({"OPTIONS": {"api_key": KEY}}, "missing a required .*'model'"),
        ({"BACKEND": "no.such.Backend"}, "'no.such.Backend' cannot be imported"),
        ({"BACKEND": "tests.providers.helpers.Sink"}, "not a subclass of Provider"),
    ],
)
def test_a_bad_entry_is_named(configure, given, expected):
    configure(default=given)
    with pytest.raises(ImproperlyConfigured, match=expected) as raised:
        resolve_provider("default")
    assert "THENA['PROVIDERS']['default']" in str(raised.value)
    assert KEY not in str(raised.value)


def test_a_replacement_stands_in_for_its_aliases_or_for_everything(configure, entry, server):
    configure(default=entry("a"), other=entry("b"))
    own, stand_in = provider_for(server), provider_for(server)

    with replace_providers({"default": stand_in}):
        assert resolve_provider("default") is stand_in
        assert resolve_provider("other").model == "b"
        assert resolve_provider(own) is own
    with replace_providers(stand_in):
        assert resolve_provider(own) is stand_in
    assert resolve_provider("default").model == "a"
