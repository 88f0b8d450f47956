// Selecting rows of a list whose rows come and go.
"use strict";
{
  const AIMING_MS = 1200;
  const form = document.getElementById("changelist-form");
  const counter = form?.querySelector("[data-selected]");
  const across = form?.querySelector("[data-select-across]");
  let aiming = null;
  let lastClicked = null;

  const boxes = () => [...form.querySelectorAll("tbody input[name=_selected_action]")];
  const selected = () => boxes().filter((box) => box.checked);

  const showSelection = () => {
    const count = selected().length;
    const isAll = count > 0 && count === boxes().length;
    const toggle = document.getElementById("action-toggle");
    if (toggle) Object.assign(toggle, { checked: isAll, indeterminate: count > 0 && !isAll });
    const text = count ? counter.dataset.selected.replace("{count}", count) : "";
    if (counter.textContent !== text) counter.textContent = text;
    across.hidden = !(isAll && form.querySelector("[rel=next], [rel=prev]"));
    if (across.hidden) across.control.checked = false;
    form.elements.select_across.value = across.control.checked ? "1" : "0";
  };

  const select = ({ target, shiftKey }) => {
    if (!target.matches("[type=checkbox]")) return;
    const all = boxes();
    let affected = target.id === "action-toggle" ? all : [];
    if (shiftKey && all.includes(target) && all.includes(lastClicked)) {
      const ends = [all.indexOf(target), all.indexOf(lastClicked)];
      affected = all.slice(Math.min(...ends), Math.max(...ends) + 1);
    }
    for (const box of affected) box.checked = target.checked;
    lastClicked = target;
    showSelection();
    if (!selected().length) window.thena.refresh();
  };

  // A row that slid away under the pointer would have someone abort the wrong patient's run. So
  // rows keep their places while the pointer is on a button or box, and while any is selected.
  const aim = ({ target }) => {
    if (!target.closest("tbody .field-buttons, tbody .action-checkbox")) return;
    clearTimeout(aiming);
    aiming = setTimeout(release, AIMING_MS);
  };
  const release = () => {
    if (form.querySelector("tbody button:hover, tbody input:hover")) {
      aiming = setTimeout(release, AIMING_MS);
    } else {
      aiming = null;
      window.thena.refresh();
    }
  };

  if (form) {
    window.thena.keepsOrder = (element) =>
      element.tagName === "TBODY" && (aiming !== null || selected().length > 0);
    form.addEventListener("pointermove", aim);
  }
  if (counter) {
    form.style.setProperty("--select-all", JSON.stringify(counter.dataset.selectAll));
    form.addEventListener("click", select);
    document.addEventListener("thena:updated", showSelection);
    window.addEventListener("pageshow", showSelection);
  }
}
