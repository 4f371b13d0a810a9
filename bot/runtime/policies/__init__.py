"""A policy chooses a run's next action: the model does, or a workflow, or an agent's intents."""
