"""Refuses a replay that would not be safe, before anything of it runs."""

from ...conf import get_settings
from ...engine.definition.registry import Registration, find_workflow
from ...engine.definition.workflow import name_of
from ...engine.errors import DefinitionError, UnknownWorkflow, did_you_mean
from ...engine.wording import Code
from ...execution.retention.person import has_passed_on
from ...prompts.validation import has_factory
from .errors import CannotReplay
from .recording import Change, Recording
from .site_code import site_code_of


def check_replayable(workflow: str, change: Change) -> None:
    """Raise CannotReplay if the workflow may not be replayed with that change."""
    registration = find_registration(workflow)
    if not registration.workflow.allow_replay and (found := site_code_of(registration.outline)):
        code, name = ", ".join(found), registration.workflow.__name__
        raise CannotReplay(Code.REPLAY_NOT_ALLOWED(workflow=workflow, code=code, name=name))
    _check_providers(registration, change)


def check_phone(recording: Recording, change: Change, registration: Registration) -> None:
    """Raise CannotReplay if code that looks the contact up today would find another person."""
    phone = recording.phone_number
    may_look_up = phone and (change.runs_read_only_tools or registration.workflow.allow_replay)
    if may_look_up and has_passed_on(recording.tenant, recording.session_id, phone):
        raise CannotReplay(Code.REPLAY_PHONE_PASSED_ON())


def find_registration(workflow: str) -> Registration:
    try:
        registration = find_workflow(workflow)
        registration.outline  # noqa: B018
    except (UnknownWorkflow, DefinitionError) as error:
        raise CannotReplay(str(error)) from None
    return registration


def _check_providers(registration: Registration, change: Change) -> None:
    configured = get_settings().PROVIDERS
    for agent in registration.outline.agents:
        choice = change.prompts.get(name_of(agent))
        alias = change.provider or (choice.provider if choice else "")
        if alias and has_factory(agent):
            raise CannotReplay(Code.REPLAY_HAS_FACTORY(agent=name_of(agent), alias=alias))
        if alias and alias not in configured:
            raise CannotReplay(
                Code.REPLAY_UNKNOWN_PROVIDER(alias=alias, hint=did_you_mean(alias, configured))
            )
