for (const example of document.querySelectorAll("button")) {
  example.onclick = () => frames.customer.postMessage({ say: example.textContent }, location.origin);
}
