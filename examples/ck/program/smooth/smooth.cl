// Each output is the mean of the samples within `radius` of it. The ends repeat.
kernel void smooth(global const float *in, global float *out, int radius) {
    int i = get_global_id(0), last = get_global_size(0) - 1;
    float sum = 0;
    for (int j = i - radius; j <= i + radius; j++) sum += in[clamp(j, 0, last)];
    out[i] = sum / (2 * radius + 1);
}
