"""The designer's page. `page/` holds what the browser runs."""
