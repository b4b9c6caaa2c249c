// Shows the text of the chart region under the pointer. The chart holds every value.
{
  const MARGIN_PIXELS = 12;
  const tooltip = Object.assign(document.createElement("div"), { className: "tooltip", hidden: true });
  document.body.append(tooltip);

  const showTooltip = ({ target, clientX, clientY }) => {
    const text = target.dataset?.tooltip;
    tooltip.hidden = !text;
    if (!text) return;
    tooltip.textContent = text;
    tooltip.style.left = "0"; // so that its width is measured without wrapping at the edge
    const maxLeft = document.documentElement.clientWidth - tooltip.offsetWidth - MARGIN_PIXELS;
    const top = clientY - tooltip.offsetHeight - MARGIN_PIXELS;
    tooltip.style.left = `${Math.max(Math.min(clientX + MARGIN_PIXELS, maxLeft), 0)}px`;
    tooltip.style.top = `${top < 0 ? clientY + MARGIN_PIXELS : top}px`;
  };

  document.addEventListener("pointermove", showTooltip);
  document.addEventListener("pointerdown", showTooltip);
  document.addEventListener("scroll", () => (tooltip.hidden = true), true);
}
