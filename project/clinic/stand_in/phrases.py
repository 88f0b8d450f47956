"""What the stand-in says. Like a model's words, these follow the message's language."""

#: Common words, by which a message's language is told.
LANGUAGE_MARKERS = {
    "en": """
        about after afternoon an and any appointment appointments at before book can cancel care
        earliest first for free have hello hi how i is it morning my of on one please see slots
        thank thanks the to today tomorrow want what when which with yes you
        afternoons are forget much mornings person prefer talk where will there
    """,
    "pt": """
        agendar alta amanha antes boa bom cancelar com como consulta consultas cuidados da de
        depois desmarcar dia e em eu favor gostaria hoje horario horarios manha marcar meu minha
        minhas nao obrigada obrigado oi ola os para pode por preciso primeira primeiro quais qual
        que quero sim sobre tarde tem tenho uma
        aceitam atendente custa esqueca falar onde estarei posso prefiro quanto voces
    """,
}

WEEKDAYS = {
    "en": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"],
    "pt": ["segunda", "terça", "quarta", "quinta", "sexta", "sábado", "domingo"],
}

PHRASES = {
    "help": {
        "en": "Hello! I can show free times, book one, list your appointments or cancel one, "
        "answer questions about prices and preparation, or pass you to a person. "
        "Try “Any times with the cardiologist tomorrow morning?”",
        "pt": "Olá! Posso mostrar horários livres, marcar, listar ou cancelar suas consultas, "
        "tirar dúvidas sobre preços e preparo, ou chamar um atendente. "
        "Experimente “Tem horário com o cardiologista amanhã de manhã?”",
    },
    "welcome": {"en": "You are welcome. Take care!", "pt": "De nada. Até logo!"},
    "emergency": {
        "en": "If this is an emergency, call 192 or go to a hospital now.",
        "pt": "Se for uma emergência, ligue 192 ou vá a um hospital agora.",
    },
    "unchanged": {"en": "All right, I have changed nothing.", "pt": "Tudo bem, não alterei nada."},
    "reschedule": {
        "en": "To move an appointment, first book the new time and then cancel the old one.",
        "pt": "Para remarcar, primeiro marque o novo horário e depois cancele o antigo.",
    },
    "doctors": {"en": "Our doctors are:\n{lines}", "pt": "Nossos médicos são:\n{lines}"},
    "slot": {
        "en": "{weekday} {at.day} {at:%B} at {at:%H:%M} with {doctor}",
        "pt": "{weekday}, {at:%d/%m}, às {at:%H:%M} com {doctor}",
    },
    "offer": {
        "en": "These times are free:\n{lines}\n\nWhich one shall I book?",
        "pt": "Estes horários estão livres:\n{lines}\n\nQual deles devo marcar?",
    },
    "no_slots": {
        "en": "Nothing like that is free. Would another day, time or doctor do?",
        "pt": "Não há horário livre assim. Pode ser outro dia, hora ou médico?",
    },
    "no_such_day": {"en": "I cannot find that date.", "pt": "Não encontrei essa data."},
    "booked": {
        "en": "You are booked for **{slot}**. Please come ten minutes early, and bring an identity "
        "document and a list of any medicines that you take.",
        "pt": "Sua consulta está marcada: **{slot}**. Chegue dez minutos antes e traga um "
        "documento e a lista dos remédios que você toma.",
    },
    "not_booked": {
        "en": "I could not book that: it is no longer free, or you have another appointment then.",
        "pt": "Não consegui marcar: o horário não está mais livre, ou você já tem consulta nele.",
    },
    "appointments": {"en": "Your appointments:\n{lines}", "pt": "Suas consultas:\n{lines}"},
    "no_appointments": {
        "en": "You have no appointments coming up.",
        "pt": "Você não tem consultas marcadas.",
    },
    "which_to_cancel": {
        "en": "Which one shall I cancel?\n{lines}",
        "pt": "Qual delas devo cancelar?\n{lines}",
    },
    "cancelled": {
        "en": "I have cancelled your appointment on **{slot}**.",
        "pt": "Cancelei sua consulta de **{slot}**.",
    },
    "not_cancelled": {
        "en": "That appointment was not cancelled. Please call the front desk.",
        "pt": "A consulta não foi cancelada. Por favor, ligue para a recepção.",
    },
    "still_waiting": {
        "en": "That cancellation is already with the front desk. We will answer here.",
        "pt": "Esse cancelamento já está com a recepção. Responderemos por aqui.",
    },
    "withdrawn": {"en": "I have withdrawn the request.", "pt": "Retirei o pedido."},
    "stands": {"en": "Your appointment stands.", "pt": "Sua consulta está mantida."},
    "expired": {
        "en": "The front desk did not decide on your cancellation in time. They will answer here.",
        "pt": "A recepção não decidiu a tempo sobre o cancelamento. Eles responderão por aqui.",
    },
    "trouble": {
        "en": "Sorry, I could not look that up. Please call the front desk.",
        "pt": "Desculpe, não consegui consultar. Por favor, ligue para a recepção.",
    },
    "no_phone": {
        "en": "I am sorry, I cannot book or find appointments in this chat: your phone number is "
        "hidden, and that is how we find a patient's record. Write **talk to a person**, and the "
        "front desk will help you.",
        "pt": "Desculpe, não consigo marcar nem ver consultas nesta conversa: seu número está "
        "oculto, e é por ele que achamos o cadastro. Escreva **falar com atendente**, e a "
        "recepção ajuda você.",
    },
    "transferred": {
        "en": "Of course. Someone from the front desk will answer you here.",
        "pt": "Claro. Alguém da recepção vai responder por aqui.",
    },
    "confirmed": {
        "en": "Thank you. See you then: **{slot}**.",
        "pt": "Obrigada. Até lá: **{slot}**.",
    },
    "not_standing": {
        "en": "That appointment is no longer booked: it was cancelled or moved, or is past. "
        "Write **my appointments** to see what stands, or ask for a new time.",
        "pt": "Essa consulta não está mais marcada: foi cancelada ou remarcada, ou já passou. "
        "Escreva **minhas consultas** para ver as que valem, ou peça um novo horário.",
    },
    "cannot_hear": {
        "en": "Sorry, I cannot listen to voice notes. Could you write it?",
        "pt": "Desculpe, não consigo ouvir áudios. Pode escrever?",
    },
    "cannot_see": {
        "en": "Sorry, I can read only text. Could you write it?",
        "pt": "Desculpe, só consigo ler texto. Pode escrever?",
    },
    "location": {
        "en": "Thank you for the location. For ours, ask “What is your address?”",
        "pt": "Obrigada pela localização. Para saber a nossa, pergunte “Qual é o endereço?”",
    },
    "unknown": {
        "en": "I do not know that. Write **talk to a person**, and the front desk will answer.",
        "pt": "Não sei dizer. Escreva **falar com atendente**, e a recepção responde.",
    },
    "mornings": {"en": "mornings", "pt": "a manhã"},
    "afternoons": {"en": "afternoons", "pt": "a tarde"},
    "and": {"en": " and ", "pt": " e "},
    "remembered": {
        "en": "I will remember that you prefer **{what}**.",
        "pt": "Vou lembrar que você prefere **{what}**.",
    },
    "forgotten": {
        "en": "I now keep no preferences of yours.",
        "pt": "Não guardo mais nenhuma preferência sua.",
    },
    "as_preferred": {"en": "You prefer **{what}**. ", "pt": "Você prefere **{what}**. "},
    "not_as_preferred": {
        "en": "You prefer {what}, but I found nothing like that. ",
        "pt": "Você prefere {what}, mas não achei nada assim. ",
    },
    "headings": {
        "en": "Before your visit\nDuring your visit\nAt home",
        "pt": "Antes da consulta\nDurante a consulta\nEm casa",
    },
    "paragraphs": {
        "en": "Write down your symptoms and the medicines that you take.\n"
        "Ask about anything that is unclear. You may bring someone with you.\n"
        "Follow the {term} that you agreed with your doctor.",
        "pt": "Anote seus sintomas e os remédios que você toma.\n"
        "Pergunte o que não estiver claro. Você pode trazer um acompanhante.\n"
        "Siga o {term} que você combinou com seu médico.",
    },
    "jargon": {"en": "therapeutic regimen", "pt": "esquema terapêutico"},
    "plain_word": {"en": "plan", "pt": "plano"},
    "replace_jargon": {
        "en": "Replace “{jargon}” with a plain word.",
        "pt": "Troque “{jargon}” por uma palavra simples.",
    },
    "add_warning": {
        "en": "Say when to seek urgent care.",
        "pt": "Diga quando procurar atendimento urgente.",
    },
    "warning": {
        "en": "If you suddenly feel much worse, call 192.",
        "pt": "Se piorar de repente, ligue 192.",
    },
}
