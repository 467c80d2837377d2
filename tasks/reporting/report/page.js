for (const animation of document.querySelectorAll(".animation")) {
  const labels = JSON.parse(animation.dataset.labels);
  const [image, slider, button, frame] = ["img", "input", "button", ".frame"].map((selector) =>
    animation.querySelector(selector),
  );
  let timer = null;
  const showFrame = (index) => {
    slider.value = index;
    image.style.objectPosition = `0 ${(100 * index) / (labels.length - 1)}%`;
    frame.textContent = labels[index];
  };
  const setPlaying = (isPlaying) => {
    clearInterval(timer);
    const frameDuration = Math.min(600, 9000 / labels.length);
    timer = isPlaying ? setInterval(() => showFrame((slider.valueAsNumber + 1) % labels.length), frameDuration) : null;
    button.textContent = isPlaying ? "Pause" : "Play";
  };
  button.onclick = () => setPlaying(!timer);
  slider.oninput = () => {
    setPlaying(false);
    showFrame(slider.valueAsNumber);
  };
  animation.querySelector(".player").hidden = false;
  showFrame(labels.length - 1);
  setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
}
