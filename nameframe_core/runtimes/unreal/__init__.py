"""A running Unreal project as a runtime, through the UnrealCV plug-in."""
