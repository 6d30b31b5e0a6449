"""A person's own account, which belongs to no tenant: signing in, passwords and single sign-on."""
