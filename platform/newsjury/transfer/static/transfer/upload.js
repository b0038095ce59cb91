// Choosing files uploads them.
const form = document.getElementById("upload");
const input = form.elements.files;
input.addEventListener("change", () => input.files.length && form.requestSubmit());
form.addEventListener("submit", (event) => {
  const tooLarge = [...input.files].reduce((sum, file) => sum + file.size, 0) > 2 ** 30;
  if (tooLarge) event.preventDefault();
  form.querySelector("[role=status]").textContent = tooLarge ? "The limit is 1 GB at a time. Split the file." : "Uploading…";
});
