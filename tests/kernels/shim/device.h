// What a kernel's source needs in order to compile as host C++. The rest is in runtime.cpp.
// No standard header is included: NVRTC has none either, and each would slow every build.

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define UNCHECKED __attribute__((no_sanitize("thread")))

struct Index3 { unsigned x, y, z; };
struct Indices { Index3 thread, block, block_size, grid_size; };

extern "C" {
extern Indices shim_indices;
void shim_barrier(int line);
unsigned long long shim_shuffle(unsigned long long value, int lane_mask);
void shim_atomic(const void* address, unsigned long size);
}

#define threadIdx shim_indices.thread
#define blockIdx shim_indices.block
#define blockDim shim_indices.block_size
#define gridDim shim_indices.grid_size
#define __syncthreads() shim_barrier(__LINE__)

template <typename T> T min(T a, T b) { return b < a ? b : a; }
template <typename T> T max(T a, T b) { return a < b ? b : a; }

inline float fminf(float a, float b) { return a != a || b < a ? b : a; }
inline float fmaxf(float a, float b) { return a != a || a < b ? b : a; }
inline double fmin(double a, double b) { return a != a || b < a ? b : a; }
inline double fmax(double a, double b) { return a != a || a < b ? b : a; }
inline float fabsf(float a) { return __builtin_fabsf(a); }
inline double fabs(double a) { return __builtin_fabs(a); }
inline float rintf(float a) { return __builtin_rintf(a); }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline int __float2int_rn(float a) { return (int)__builtin_rintf(a); }
inline unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
inline float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
inline long long __double_as_longlong(double a) { return __builtin_bit_cast(long long, a); }
inline double __longlong_as_double(long long a) { return __builtin_bit_cast(double, a); }
inline int __ffs(int a) { return __builtin_ffs(a); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) >> (shift & 31);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int k = 0; k < 4; ++k) result |= (bytes >> 8 * (selector >> 4 * k & 7) & 255) << 8 * k;
    return result;
}

// Every lane of the warp must take part, whatever the mask says.
template <typename T> UNCHECKED T __shfl_xor_sync(unsigned, T value, int lane_mask) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = shim_shuffle(bits, lane_mask);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

// Threads take turns, so an ordinary update is atomic.
#define ATOMIC(name, result)                                      \
    template <typename T> UNCHECKED T name(T* address, T value) { \
        shim_atomic(address, sizeof(T));                          \
        const T old = *address;                                   \
        *address = result;                                        \
        return old;                                               \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicMax, old < value ? value : old)
ATOMIC(atomicOr, old | value)
ATOMIC(atomicMin, value < old ? value : old)

// CUDA takes a kernel's arguments on trust. Here their kinds and sizes are published, as NumPy
// spells them, so that the launcher's can be checked: p for a pointer, V for a structure.
template <typename T> constexpr char kind_of = 'V';
template <typename T> constexpr char kind_of<T*> = 'p';
template <> constexpr char kind_of<int> = 'i';
template <> constexpr char kind_of<long long> = 'i';
template <> constexpr char kind_of<unsigned> = 'u';
template <> constexpr char kind_of<unsigned long long> = 'u';
template <> constexpr char kind_of<float> = 'f';
template <> constexpr char kind_of<double> = 'f';

template <typename... Parameters> const int* describe(void (*)(Parameters...)) {
    static const int codes[] = {(int)(sizeof(Parameters) << 8 | kind_of<Parameters>)..., 0};
    return codes;
}

template <int... K> struct Positions {};

template <typename... Parameters, int... K>
UNCHECKED void call_with(void (*kernel)(Parameters...), void** arguments, Positions<K...>) {
    kernel(*(Parameters*)arguments[K]...);
}

template <typename... Parameters>
UNCHECKED void call(void (*kernel)(Parameters...), void** arguments) {
    call_with(kernel, arguments, Positions<__integer_pack((int)sizeof...(Parameters))...>{});
}

#define EXPORT_KERNEL(...)                                                              \
    extern "C" __attribute__((visibility("default"))) const int* parameters() {         \
        return describe(__VA_ARGS__);                                                   \
    }                                                                                   \
    extern "C" __attribute__((visibility("default"))) void entry(void** arguments) {    \
        call(__VA_ARGS__, arguments);                                                   \
    }
