// Photos from files and from the camera.

import { h } from "./dom.js";

const MOST_BYTES = 32 * 2 ** 20;
const FRAME_SIDE = 480;

export function base64(file) {
  return new Promise((resolve, reject) => {
    if (file.size > MOST_BYTES) throw new Error("It is larger than 32 MiB.");
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error("It could not be read."));
    reader.readAsDataURL(file);
  });
}

export function camera(signal) {
  const video = h("video", { playsinline: true, "aria-label": "Camera" });
  video.muted = true;

  function stop() {
    for (const track of video.srcObject?.getTracks() ?? []) track.stop();
    video.srcObject = null;
  }

  async function start() {
    if (!navigator.mediaDevices) throw new Error("Browsers offer the camera only over HTTPS and on localhost.");
    try {
      video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "environment" } });
      // The user may have left while the browser asked for permission.
      if (signal.aborted) return stop();
      await video.play();
    } catch (error) {
      stop();
      throw new Error(`The camera could not be started: ${error.message}`);
    }
  }

  function frame() {
    const scale = Math.min(FRAME_SIDE / Math.max(video.videoWidth, video.videoHeight), 1);
    const canvas = h("canvas", {
      width: Math.round(video.videoWidth * scale),
      height: Math.round(video.videoHeight * scale),
    });
    canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
    return canvas.toDataURL("image/jpeg", 0.85).split(",")[1];
  }

  signal.addEventListener("abort", stop);
  return { video, start, stop, frame, on: () => Boolean(video.srcObject) && video.videoWidth > 0 };
}
