<?php

namespace Headsmith;

/**
 * The answers whose suggestions the editor has seen, which are kept with the post.
 *
 * PHP cannot tell that a request was cancelled. So an answer goes to the browser with a signed receipt,
 * and is kept only when the browser hands that back.
 */
final class Generations
{
    private const KEY = '_headsmith_generations';
    private const MOST_FOR_A_SLOT = 16;

    /** The latest first. The title's slot is "". */
    public static function of(int $post, string $slot): array
    {
        return self::bySlot($post)[$slot] ?? [];
    }

    public static function bySlot(int $post): array
    {
        $bySlot = [];
        // A plug-in that copies posts copies their suggestions too.
        foreach (get_post_meta($post, self::KEY, true)[$post] ?? [] as $generation) {
            if (!Origin::isAnotherSite($generation)) {
                $bySlot[$generation['request']['slot'] ?? ''][] = $generation;
            }
        }
        return $bySlot;
    }

    public static function receipt(int $post, array $answer): array
    {
        $receipt = base64_encode(wp_json_encode(Origin::now($post, $answer['generation_id']) + $answer));
        return ['receipt' => $receipt, 'signature' => self::signature($post, $receipt)];
    }

    /** Returns false if the receipt is not one of this post's. */
    public static function keep(int $post, string $receipt, string $signature): bool
    {
        if (!hash_equals(self::signature($post, $receipt), $signature)) {
            return false;
        }
        $generation = json_decode(base64_decode($receipt), true);
        $slot = $generation['request']['slot'];
        $bySlot = self::bySlot($post);
        $bySlot[$slot] = array_slice([$generation, ...$bySlot[$slot] ?? []], 0, self::MOST_FOR_A_SLOT);
        update_post_meta($post, self::KEY, wp_slash([$post => array_merge(...array_values($bySlot))]));
        return true;
    }

    private static function signature(int $post, string $receipt): string
    {
        return hash_hmac('sha256', 'headsmith receipt ' . get_current_blog_id() . " $post $receipt", wp_salt());
    }
}
