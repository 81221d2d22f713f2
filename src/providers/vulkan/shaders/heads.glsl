// One head of one sequence, as in kernels/attention/attention.h.

struct Head {
  int query;
  int key;
  int value;
  int result;
  int masks[3];
  int key_count;
  int position;
  uint sink;  // The bits of a float.
};
