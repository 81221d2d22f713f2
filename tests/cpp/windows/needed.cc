extern "C" __declspec(dllexport) int half() { return 21; }
