"""Where jobs run: on Ray Tune's workers, or in this process on a simulated clock."""
