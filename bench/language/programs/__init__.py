"""Programs that run in the peers' own environments, and so import nothing of Sardonyx or the zoo."""
