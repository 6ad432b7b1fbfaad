/* alike.hh: whether our declaration of a function agrees with its vendor's. */
#pragma once
#include <type_traits>

/* Passed alike: the same size, in the same kind of register. What a pointer leads to must agree as
 * well, unless we leave it opaque; only a device address of CUDA's can be an integer on their side.
 */
template <class Ours, class Theirs> constexpr bool is_alike()
{
    if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
        using Target = std::remove_pointer_t<Ours>;
        if constexpr (std::is_void_v<Target>)
            return true;
        else if constexpr (std::is_function_v<Target>)
            return std::is_function_v<std::remove_pointer_t<Theirs>>;
        else
            return is_alike<Target, std::remove_pointer_t<Theirs>>();
    } else if constexpr (std::is_pointer_v<Ours>) {
        return std::is_same_v<Theirs, unsigned long long> && sizeof(Ours) == sizeof(Theirs);
    } else {
        return sizeof(Ours) == sizeof(Theirs) && !std::is_pointer_v<Theirs> &&
               std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
    }
}

template <class Own, class Result, class... Ours, class... Theirs>
constexpr bool agree(Own (*)(Ours...), Result (*)(Theirs...))
{
    if constexpr (sizeof...(Ours) == sizeof...(Theirs))
        return is_alike<Own, Result>() && (is_alike<Ours, Theirs>() && ...);
    return false;
}
