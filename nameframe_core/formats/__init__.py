"""Dataset formats, each with its reader beside its writer. `discovery` finds and reads one."""
