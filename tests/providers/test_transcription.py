import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from thena_django import ProviderError
from thena_django.providers.transcription import OpenAITranscriber


@pytest.fixture
async def transcriber():
    """Builds one on a server that, like OpenAI's newer models, takes only `languages`."""

    async def transcribe(request):
        form = await request.post()
        if "language" in form:
            return refusal("Unsupported parameter: 'language'. Use 'languages' instead.")
        if (kind := form["file"].filename.rpartition(".")[2]) in ("aac", "amr"):
            return refusal(f"Unsupported file format {kind}")
        return web.json_response({"text": " ".join(form.getall("languages[]", ["any"]))})

    def refusal(message):
        return web.json_response({"error": {"message": message}}, status=400)

    async with RawTestServer(transcribe) as server:
        address = str(server.make_url("/v1"))
        yield lambda **options: OpenAITranscriber(model="ears", base_url=address, **options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, "any"), ({"languages": ["pt", "en"]}, "pt en"), ({"language": "pt"}, "pt")],
)
async def test_the_language_goes_in_the_form_that_the_model_takes(transcriber, options, expected):
    assert await transcriber(**options).transcribe(b"OggS", "audio/ogg") == expected


@pytest.mark.parametrize("kind", ["aac", "amr"])
async def test_a_format_that_is_refused_is_named(transcriber, kind):
    with pytest.raises(ProviderError, match=f"may not take {kind.upper()} audio"):
        await transcriber().transcribe(b"sound", f"audio/{kind}")


async def test_language_and_languages_exclude_each_other(transcriber):
    [problem] = transcriber(language="pt", languages=["en"]).check()
    assert "not both" in problem
