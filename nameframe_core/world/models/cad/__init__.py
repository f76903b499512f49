"""STEP and IGES files, which OpenCASCADE turns into triangles."""
