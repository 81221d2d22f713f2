extern "C" __declspec(dllimport) int half();

extern "C" __declspec(dllexport) int whole() { return 2 * half(); }
