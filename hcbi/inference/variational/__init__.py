"""The paper's variational inference, which gives the posterior."""
