// What products and convolutions do to a finished sum. The includer declares EPILOGUE_PARAMETERS among its push
// constants, and has bindings 0 and 1, and any after 3, to itself.

layout(constant_id = 0) const int kActivation = kIdentity;

READS(2, float, bias);
READS(3, float, residual);

float finished(float sum, uint channel, uint position) {
  if (has_bias) sum += bias[channel];
  if (has_residual) sum += residual[position];
  return activated(kActivation, sum, alpha, beta);
}
