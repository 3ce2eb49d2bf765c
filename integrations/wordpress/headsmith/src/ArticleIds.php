<?php

namespace Headsmith;

/** Gives each post its id in Headsmith, and has the site's exports say how. */
final class ArticleIds
{
    public static function register(): void
    {
        // It runs last, since many plug-ins empty this tag to hide WordPress's version.
        add_filter('the_generator', [self::class, 'notePrefixInExport'], PHP_INT_MAX, 2);
    }

    public static function of(int $post): string
    {
        return self::prefix() . $post;
    }

    /** Headsmith's reader of exports looks for this comment, and other readers ignore it. */
    public static function notePrefixInExport($tag, $type)
    {
        if ($type !== 'export' || self::prefix() === '') {
            return $tag;
        }
        $encoded = str_replace('--', '%2D%2D', rawurlencode(self::prefix())); // A comment cannot hold "--".
        return "$tag\n<!-- headsmith id_prefix=\"$encoded\" -->";
    }

    /** Site 1 adds nothing, so a single site keeps its ids when it grows into a network. */
    private static function prefix(): string
    {
        $prefix = Settings::get('id_prefix');
        $site = get_current_blog_id();
        $isSitesOwn = $prefix !== '' && !Settings::isFixed('id_prefix'); // A constant holds for every site.
        if (!is_multisite() || $site === 1 || $isSitesOwn) {
            return $prefix;
        }
        return "{$prefix}site$site-";
    }
}
