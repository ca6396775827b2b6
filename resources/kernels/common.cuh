// What every kernel shares. Blocks have THREADS threads in one dimension, and only dynamic
// shared memory.
//
// Where a helper is written in PTX, the plain C++ beside it is its definition. That is what runs
// on GPUs too old for the instruction, and on the host in tests.

typedef unsigned char u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

constexpr int THREADS = 256;

// N values that move in one load or store, if ALIGNMENT is their whole size.
template <typename T, int N, int ALIGNMENT = sizeof(T) * N>
struct alignas(ALIGNMENT) Pack {
    T at[N];
};

typedef Pack<u32, 4> Words;

extern __shared__ Words shared_memory[];

template <typename A, typename B> constexpr bool same_type = false;
template <typename A> constexpr bool same_type<A, A> = true;

// Division by a run-time constant in one multiplication. Exact while n × divisor < 2³¹.
struct Divisor {
    u32 reciprocal;
    INLINE Divisor(int divisor) : reciprocal(0x80000000u / divisor + 1) {}
    INLINE int divide(int n) const { return __umulhi(2 * n, reciprocal); }
};

// CuPy compiles with -ftz=true, which would flush float32 subnormals to zero where NumPy keeps
// them. The flag does not reach into PTX.
#ifdef __CUDA_ARCH__
INLINE float multiply(float a, float b) {
    asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
INLINE float subtract(float a, float b) {
    asm("sub.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
INLINE float divide(float a, float b) {
    asm("div.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
INLINE double widen(float a) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(a));
    return wide;
}
INLINE float narrow(double a) {
    float rounded;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(rounded) : "d"(a));
    return rounded;
}
#else
INLINE float multiply(float a, float b) { return a * b; }
INLINE float subtract(float a, float b) { return a - b; }
INLINE float divide(float a, float b) { return a / b; }
INLINE double widen(float a) { return a; }
INLINE float narrow(double a) { return a; }
#endif
