"""Every sentence of a result. Each study has a module, and the others hold shared wording."""
