"""The parts of every generated Python module, which the generator joins into one."""
