const main = document.querySelector("main");
SwaggerUIBundle({
  domNode: main,
  url: main.dataset.schema,
  validatorUrl: null,
  // So that "Try it out" also works for someone who is signed in and has no token.
  requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, "X-CSRFToken": main.dataset.csrf } }),
});
