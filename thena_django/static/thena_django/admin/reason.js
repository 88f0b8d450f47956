// A dialog that offers a row's Stop, Abort or Reject again, with a field for a reason.
"use strict";
{
  const dialog = document.getElementById("thena-reason");

  const open = (opener) => {
    const fields = dialog.querySelector("template").content.cloneNode(true);
    // Copies, so that they stay with this row whatever an update does to the list behind.
    const buttons = [...opener.parentNode.querySelectorAll("[data-reason-help]")]
      .filter((button) => button.dataset.reasonHelp)
      .map((button) => button.cloneNode(true));
    for (const button of buttons) button.removeAttribute("form");
    fields.querySelector(".thena-buttons").prepend(...buttons);
    fields.getElementById("thena-reason-help").textContent = buttons[0].dataset.reasonHelp;
    document.getElementById("thena-reason-about").textContent = opener.dataset.asksReason;
    dialog.querySelector("[data-fields]").replaceChildren(fields);
    dialog.showModal();
  };

  document.addEventListener("click", ({ target }) => {
    const opener = target.closest("[data-asks-reason]");
    if (opener) open(opener);
    if (dialog?.contains(target.closest("[data-closes]"))) dialog.close();
  });
  // A request that did not get through leaves it open, with what was typed.
  dialog?.addEventListener("thena:answered", () => dialog.close());
  dialog?.addEventListener("close", () => dialog.querySelector("[data-fields]").replaceChildren());
}
