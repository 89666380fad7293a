"""The API's routes. Each route function's name is its OpenAPI operation id."""
