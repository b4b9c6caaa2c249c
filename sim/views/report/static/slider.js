// The slider shows one of its panels. The page holds every figure, so nothing is computed here.
{
  const container = document.querySelector(".what-if");
  const slider = container.querySelector("input");
  const panels = [...container.querySelectorAll(".level")];
  const ticks = [...container.querySelectorAll(".ticks span")];

  const showSelectedPanel = () => {
    const selectedIndex = slider.valueAsNumber;
    panels.forEach((panel, index) => (panel.hidden = index !== selectedIndex));
    ticks.forEach((tick, index) => tick.classList.toggle("selected", index === selectedIndex));
    slider.setAttribute("aria-valuetext", panels[selectedIndex].dataset.label);
  };

  slider.addEventListener("input", showSelectedPanel);
  ticks.forEach((tick, index) =>
    tick.addEventListener("click", () => {
      slider.value = index;
      showSelectedPanel();
    }),
  );
  container.classList.add("interactive");
  showSelectedPanel();
}
