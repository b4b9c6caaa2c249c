// Sends each action to the server, and shows what comes back. No figure is computed here.
{
  const GESTURE_MILLISECONDS = 1000;
  const narrowScreen = matchMedia("(max-width: 36rem)");
  const select = (selector, root = document) => root.querySelector(selector);
  const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];
  const [start, notice, addButton] = ["#start", "#notice", "#add-workload"].map((id) => select(id));
  let sequence = 0;
  let lastAction = {};
  let lastSlide = {};
  let shownPage = {};

  // Actions

  const sendAction = (kind, name = "", value = "", history = "push") => {
    lastAction = { kind, name, value, history, sequence: ++sequence, isNarrow: narrowScreen.matches };
    document.body.setAttribute("aria-busy", "true");
    markStaleOutputs();
    Shiny.setInputValue("action", lastAction, { priority: "event" });
  };
  const openLocation = () => sendAction("open", "", location.search);

  // One drag of a slider is one step of the history.
  const sendSlide = (name, slider) => {
    const isSameGesture = lastSlide.sequence === sequence && lastSlide.name === name &&
      performance.now() - lastSlide.time < GESTURE_MILLISECONDS;
    sendAction("set", name, slider.dataset.stops.split(" ")[slider.value], isSameGesture ? "replace" : "push");
    lastSlide = { name, sequence, time: performance.now() };
  };

  for (const setting of selectAll(".setting")) {
    const { name } = setting.dataset;
    setting.addEventListener("input", ({ target }) => {
      if (target.type === "range") sendSlide(name, target);
      else target.dataset.isEdited = "true";
    });
    setting.addEventListener("change", ({ target }) => {
      delete target.dataset.isEdited;
      if (target.type === "checkbox") sendAction("set", name, target.checked ? "yes" : "no");
      else if (target.type !== "range") sendAction("set", name, target.value);
    });
    select(".undo", setting)?.addEventListener("click", () => {
      select("[type=range], select", setting).focus();
      sendAction("set", name, "");
    });
  }

  document.addEventListener("click", ({ target }) => {
    const { action, name, template, export: exportKind } = target.closest("button")?.dataset ?? {};
    if (action) sendAction(action, name);
    if (template) sendAction("add", "", [template]);
    if (exportKind) downloadExport(exportKind);
  });
  select("#scope select").addEventListener("change", ({ target }) => sendAction("scope", "", target.value));
  select("#questions").addEventListener("submit", (event) => {
    event.preventDefault();
    sendAction("answer", "", Object.fromEntries(new FormData(event.target)));
  });
  select("#save-variant").addEventListener("submit", (event) => {
    event.preventDefault();
    sendAction("save-variant", "", event.target.elements.name.value);
    event.target.reset();
  });
  addButton.addEventListener("click", () => showStart(start.hidden));
  narrowScreen.addEventListener("change", () => sendAction("redraw"));
  addEventListener("popstate", openLocation);

  // Files

  const postRequest = async (path, body) => {
    const response = await fetch(path, { method: "POST", body });
    if (!response.ok) throw new Error("That failed. The terminal has the details.");
    const content = await response.json();
    if (content.error) throw new Error(content.error);
    return content;
  };

  // After a failure, the same files can be read again with the names of their columns.
  const tableOptions = select("#table-options");
  let lastFiles = [];
  const uploadFiles = async (files) => {
    if (!files.length) return;
    if (files !== lastFiles) tableOptions.reset();
    lastFiles = files;
    const { maxBytes, limitMessage } = select("#upload").dataset;
    if (files.reduce((sum, file) => sum + file.size, 0) > maxBytes) return showNotice(limitMessage);
    const form = new FormData(tableOptions);
    files.forEach((file) => form.append("file", file));
    showNotice(`Reading ${files.length > 1 ? `${files.length} files` : files[0].name}…`, "working");
    try {
      sendAction("add", "", (await postRequest("upload", form)).sourceIds);
      tableOptions.hidden = true;
    } catch (error) {
      showNotice("");
      showStart(true);
      select("#upload-error").textContent = error.message;
      tableOptions.hidden = false;
      tableOptions.scrollIntoView({ block: "center" });
    }
  };

  tableOptions.addEventListener("submit", (event) => {
    event.preventDefault();
    uploadFiles(lastFiles);
  });
  select("#upload").addEventListener("change", ({ target }) => {
    uploadFiles([...target.files]);
    target.value = "";
  });
  addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  addEventListener("drop", (event) => {
    const { files, items } = event.dataTransfer;
    if (!files.length) return;
    event.preventDefault();
    if ([...items].some((item) => item.webkitGetAsEntry()?.isDirectory)) {
      showNotice("Drop the directory's files or a zip of it, or name it in the command: ttlsim explore DIRECTORY.");
    } else uploadFiles([...files]);
  });

  // A click can follow a typed value before the server has answered it.
  const waitUntil = async (condition) => {
    while (!condition()) await new Promise(requestAnimationFrame);
  };

  const showExportStatus = (text, className = "") =>
    Object.assign(select("#export-status"), { textContent: text, className });

  const downloadExport = async (kind) => {
    if (select("#export-status.working")) return;
    showExportStatus(`Making the ${kind}. That can take half a minute for each workload…`, "working");
    try {
      await waitUntil(() => shownPage.sequence === sequence);
      const { name, text } = await postRequest(`export/${kind}?${shownPage.query}`);
      const href = URL.createObjectURL(new Blob([text]));
      Object.assign(document.createElement("a"), { href, download: name }).click();
      URL.revokeObjectURL(href);
      showExportStatus(`Downloaded ${name}.`);
    } catch (error) {
      showExportStatus(error.message, "error");
    }
  };

  select("#copy-commands").addEventListener("click", async () => {
    await waitUntil(() => !select("#commands .stale"));
    await navigator.clipboard.writeText(select("#commands pre")?.textContent ?? "");
    showExportStatus("Copied.");
  });

  // Display

  const showNotice = (text, className = "error") => {
    Object.assign(notice, { textContent: text, className });
    if (text) notice.scrollIntoView({ block: "nearest" });
  };

  const showStart = (isShown) => {
    if (!isShown && start.contains(document.activeElement)) addButton.focus();
    start.hidden = !isShown;
    addButton.setAttribute("aria-expanded", isShown);
  };

  const markStaleOutputs = () => {
    for (const output of selectAll("[data-sequence]")) {
      output.classList.toggle("stale", Number(output.dataset.sequence) < sequence);
    }
  };

  const showPage = (page) => {
    const { errors, workloadCount, changesAll, answers } = (shownPage = page);
    notice.className = "error";
    for (const element of selectAll("[data-errors]")) {
      element.textContent = element.dataset.errors.split(" ").map((name) => errors[name] ?? "").join("");
    }
    const isValid = !Object.keys(errors).length;
    document.body.dataset.workloadCount = workloadCount;
    if (!workloadCount) showStart(true);
    else if (lastAction.kind === "open" || (isValid && ["add", "answer"].includes(lastAction.kind))) showStart(false);
    if (isValid && ["add", "answer"].includes(lastAction.kind)) scrollTo(0, 0);
    select("#scope select").value = changesAll ? "all" : "selected";
    if (lastAction.kind === "open") {
      Object.entries(answers).forEach(([name, value]) => (select("#questions").elements[name].value = value));
    }
  };

  const showReadouts = ({ readouts }) => {
    for (const setting of selectAll(".setting")) {
      const readout = readouts[setting.dataset.name];
      const message = select(".message", setting);
      message.textContent = readout.message || message.dataset.description;
      message.classList.toggle("error", readout.is_invalid);
      setting.classList.toggle("changed", readout.is_changed);
      selectAll(".undo", setting).forEach((button) => (button.hidden = !readout.is_changed));
      for (const input of selectAll("input, select", setting)) {
        input.disabled = readout.is_disabled;
        if (input.type === "checkbox") input.checked = readout.value === "yes";
        else if (input.type === "range") {
          input.value = readout.stop_index;
          input.setAttribute("aria-valuetext", readout.value);
        } else if (!(input.dataset.isEdited && input === document.activeElement)) {
          input.value = readout.value;
          input.setAttribute("aria-invalid", readout.is_invalid);
        }
      }
    }
  };

  const showStatus = ({ text, progress }) => {
    const bar = select("#status progress");
    select("#status span").textContent = text && `${text}…`;
    bar.hidden = !progress;
    if (progress) [bar.max, bar.value] = [progress[1], progress[0]];
    if (!text) document.body.setAttribute("aria-busy", "false");
  };

  const addHandler = (kind, handler) =>
    Shiny.addCustomMessageHandler(kind, (message) => {
      // Every page is a step of the history, but only the newest action's messages are shown.
      if (kind === "page" && message.history && `?${message.query}` !== location.search) {
        history[`${message.history}State`](null, "", `?${message.query}`);
      }
      if (message.sequence === sequence) handler(message);
    });
  Object.entries({ page: showPage, readouts: showReadouts, status: showStatus }).forEach((pair) => addHandler(...pair));

  // A button that an output replaced gives the focus to its successor.
  let focusedButton = null;
  document.addEventListener("focusin", ({ target }) => (focusedButton = target.closest(".shiny-html-output button")));
  new MutationObserver(() => {
    markStaleOutputs();
    if (!focusedButton || focusedButton.isConnected) return;
    const { action, name } = focusedButton.dataset;
    const successor = selectAll(`[data-action=${action}]`).find((button) => button.dataset.name === name);
    (successor ?? (action === "remove" ? addButton : select("[data-action=pin]"))).focus();
  }).observe(document.body, { childList: true, subtree: true });

  // The page shows its own progress.
  delete document.documentElement.dataset.shinyBusySpinners;
  delete document.documentElement.dataset.shinyBusyPulse;
  Shiny.initializedPromise.then(openLocation);
  $(document).on("shiny:disconnected", () => showNotice("The explorer has stopped. Start it again, and reload this page."));
}
