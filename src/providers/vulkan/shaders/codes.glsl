// The numbers that shaders and host code share. This file is both GLSL and C++.

// The least that Vulkan lets a device offer, so one size serves all.
const int kGroupSize = 128;

// Elementwise functions of one operand. Those up to kMish are also fused into products.
const int kIdentity = 0;
const int kClamp = 1;
const int kLeakyRelu = 2;
const int kHardSigmoid = 3;
const int kHardSwish = 4;
const int kSigmoid = 5;
const int kTanh = 6;
const int kSwish = 7;
const int kGelu = 8;
const int kGeluTanh = 9;
const int kMish = 10;
const int kAbs = 11;
const int kNeg = 12;
const int kSign = 13;
const int kRelu = 14;
const int kCeil = 15;
const int kFloor = 16;
const int kRound = 17;
const int kReciprocal = 18;
const int kSqrt = 19;
const int kExp = 20;
const int kExpm1 = 21;
const int kLog = 22;
const int kLog1p = 23;
const int kErf = 24;
const int kSin = 25;
const int kCos = 26;
const int kTan = 27;
const int kAsin = 28;
const int kAcos = 29;
const int kAtan = 30;
const int kSinh = 31;
const int kCosh = 32;
const int kAsinh = 33;
const int kAcosh = 34;
const int kAtanh = 35;
const int kThresholdedRelu = 36;
const int kShrink = 37;
const int kElu = 38;
const int kCelu = 39;
const int kSoftplus = 40;
const int kSoftsign = 41;
const int kNot = 42;
const int kBitwiseNot = 43;
const int kIsNan = 44;
const int kIsInf = 45;
const int kCast = 46;
const int kCopy = 47;

// Of two operands.
const int kAdd = 50;
const int kSub = 51;
const int kMul = 52;
const int kDiv = 53;
const int kModulo = 54;
const int kRemainder = 55;
const int kPow = 56;
const int kMax = 57;
const int kMin = 58;
const int kPRelu = 59;
const int kClipBelow = 60;
const int kAnd = 61;
const int kOr = 62;
const int kXor = 63;
const int kShiftLeft = 64;
const int kShiftRight = 65;
const int kDivideByRoot = 66;  // a / sqrt(b + alpha)
const int kEqual = 70;
const int kLess = 71;
const int kLessOrEqual = 72;
const int kGreater = 73;
const int kGreaterOrEqual = 74;

// Of three.
const int kWhere = 80;
const int kClip = 81;
const int kMulAdd = 82;

// What a reduction or a window folds with, besides kAdd, kMul, kMax and kMin.
const int kNorm = 90;
const int kLogSumExp = 91;
const int kArgMax = 92;
const int kArgMin = 93;
const int kConvolve = 94;

// What a sum does to each term first, besides kIdentity and kAbs.
const int kSquare = 95;

// The activations that only recurrent layers have.
const int kAffine = 100;
const int kScaledTanh = 101;

// What a step of a recurrent layer does. A GRU that resets its state before it projects it takes two passes.
const int kRnn = 0;
const int kLstm = 1;
const int kGru = 2;
const int kGruReset = 3;
const int kGruAfterReset = 4;

// The trials of a device's limits, and what one thread does in them.
const int kTrialOfSums = 0;
const int kTrialFill = 1;
const int kTrialOfReads = 2;
const int kTrialMultiplyAdds = 16384;
const int kTrialVectors = 16;

// The channels that one thread of GridSample reads.
const int kSampledChannels = 4;

// The most axes that one dispatch walks, and the operands that it walks them in.
const int kBoxAxes = 5;
const int kBoxOperands = 4;

// How a buffer holds weights, zero points or a cache. Halves and codes are packed, as on the host.
const int kFloats = 0;
const int kFloat16s = 1;
const int kBfloat16s = 2;
const int kCodes = 3;
const int kAbsent = 4;

// The threads of a product's tile.
const int kTileRowThreads = 8;
const int kTileColumnThreads = kGroupSize / kTileRowThreads;

// Attention takes this many keys and features at a time.
const int kAttentionTile = 32;

// Which tokens have their row of the rotary tables given. The rows of the others count up.
const int kNoRows = 0;
const int kFirstRow = 1;
const int kEveryRow = 2;

// What attention finds wrong with its inputs.
const int kUnfitLength = 0;
const int kUnfitPosition = 1;

const int kTransposeTile = 32;
