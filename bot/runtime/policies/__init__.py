"""A policy chooses a run's next action. The model, a workflow and an agent's intents are the three."""
