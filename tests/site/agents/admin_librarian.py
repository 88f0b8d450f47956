from thena_django import Agent, register
from thena_django.memory import search_tool


@register("admin_librarian")
class Librarian(Agent):
    prompt = "Answer from the price list."
    tools = [search_tool("prices")]
