// Makes each drawn path a replay, with a button and a slider. Without this, the whole path is shown.
const STEPS_IN_A_SECOND = 20;
const LONGEST_SECONDS = 15;
// So many of the latest steps are drawn strongly.
const TAIL_STEPS = 40;

for (const replay of document.querySelectorAll(".replay")) {
  const points = JSON.parse(replay.dataset.points);
  const [walked, agent, button, slider, output] = [".walked", ".agent", "button", "input", "output"].map(
    (selector) => replay.querySelector(selector),
  );
  const last = points.length - 1;
  const speed = Math.max(STEPS_IN_A_SECOND, points.length / LONGEST_SECONDS);
  let frame = null;

  const show = (index) => {
    const [x, y, step, total] = points[index];
    const tail = points.slice(Math.max(0, index - TAIL_STEPS), index + 1);
    walked.setAttribute("points", tail.map((point) => point.slice(0, 2)).join(" "));
    agent.setAttribute("cx", x);
    agent.setAttribute("cy", y);
    slider.value = index;
    output.textContent = `Step ${step} of ${points[last][2]}, return ${total}`;
  };
  const pause = () => {
    cancelAnimationFrame(frame);
    frame = null;
    button.textContent = "Play";
  };
  const play = () => {
    const first = slider.valueAsNumber < last ? slider.valueAsNumber : 0;
    const started = performance.now();
    const advance = () => {
      const index = Math.min(last, first + Math.floor(((performance.now() - started) / 1000) * speed));
      show(index);
      if (index < last) frame = requestAnimationFrame(advance);
      else pause();
    };
    button.textContent = "Pause";
    advance();
  };

  button.addEventListener("click", () => (frame === null ? play() : pause()));
  slider.addEventListener("input", () => {
    pause();
    show(slider.valueAsNumber);
  });
  slider.max = last;
  show(points.findIndex((point) => point[2] >= Number(replay.dataset.step)));
  replay.querySelector(".controls").hidden = false;
}
