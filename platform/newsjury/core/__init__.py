"""Infrastructure that every app may use: configuration, middleware, logging and storage."""
