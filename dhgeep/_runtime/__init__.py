"""What the package needs of the machine: devices, memory, atomic files, DGL and versions."""
