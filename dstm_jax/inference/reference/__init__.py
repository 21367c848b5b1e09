"""What the engines are held against: enumeration, samplers, and the contract of a prior."""
