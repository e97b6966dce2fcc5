// Each pixel becomes the mean of a square of 2 by 2 pixels, of which it is the top left one.
__kernel void box(__read_only image2d_t picture, sampler_t edges, __write_only image2d_t smooth) {
    int2 pixel = (int2)(get_global_id(0), get_global_id(1));
    float2 corner = convert_float2(pixel) + 1;
#if BETWEEN
    // The sampler's filter takes the mean of the four pixels that meet at the corner.
    float4 mean = read_imagef(picture, edges, corner);
#else
    float4 mean = 0;
    for (int i = 0; i < 4; i++)
        mean += read_imagef(picture, edges, corner + (float2)(i % 2, i / 2) - 0.5f) / 4;
#endif
    write_imagef(smooth, pixel, mean);
}
