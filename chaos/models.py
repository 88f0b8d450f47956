from django.db import models


class Effect(models.Model):
    """What a tool did. Nothing here is unique, so that a repeat leaves a second row."""

    tool = models.TextField()
    #: The message that the model was answering, as the model named it.
    message = models.TextField()
    #: As the tool read it from the ambient values.
    session_id = models.TextField()
    began_at = models.FloatField()

    def __str__(self) -> str:
        return f"{self.tool} {self.message}"
