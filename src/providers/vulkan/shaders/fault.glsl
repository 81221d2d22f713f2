// How a shader tells the host of bad data. Define FAULT_BINDING first.

layout(binding = FAULT_BINDING, std430) buffer Fault {
  uint fault_raised;
  uint fault_detail;
  uvec2 fault_value;
};

// Of several faults in one dispatch, any one is kept.
void raise_fault(uvec2 value, uint detail) {
  if (atomicExchange(fault_raised, 1u) != 0u) return;
  fault_value = value;
  fault_detail = detail;
}
