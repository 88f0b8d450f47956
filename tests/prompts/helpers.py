from thena_django import prompts

_SCRIPTED = {"BACKEND": "thena_django.testing.ScriptedProvider"}
TWO_PROVIDERS = {"default": _SCRIPTED, "cheap": _SCRIPTED}


def published(text, name="Desk", **options):
    prompts.publish(draft := prompts.create_draft(name, text, **options))
    return draft


def use_template(settings, agent, source, others=None):
    """Return the sources by name, for a test to change."""
    sources = {"desk.txt": source, **(others or {})}
    loaders = [("django.template.loaders.locmem.Loader", sources)]
    own = {"BACKEND": "django.template.backends.django.DjangoTemplates", "NAME": "prompts"}
    settings.TEMPLATES = [*settings.TEMPLATES, own | {"OPTIONS": {"loaders": loaders}}]
    agent.prompt_template = "desk.txt"
    agent.get_prompt_context = lambda self, ctx: {}
    return sources
